#pragma once

// What the user sees. Only rank 0's console writes, so each message appears once.

#include <string>
#include <string_view>
#include <vector>

#include "cli/progress.hpp"
#include "core/units.hpp"

namespace knn::cli {

class Console {
public:
    Console(bool is_root, bool quiet) : is_root_(is_root), quiet_(quiet) {}

    /// What the user asked to see, to standard output. This and the others end the line themselves.
    void print(std::string_view text) const;
    /// How the work goes, to standard output, unless quiet.
    void say(std::string_view text) const;
    /// To standard error, unless quiet.
    void warn(const std::vector<std::string>& warnings) const;

    [[nodiscard]] ProgressStyle progress_style() const;

private:
    bool is_root_;
    bool quiet_;
};

/// From whichever rank calls it.
void print_error(std::string_view message);
/// The same, for an end that is no failure.
void print_notice(std::string_view message);

/// Shows one task's progress on standard error, from construction on. A bar is erased at the end.
class ProgressLine {
public:
    /// `total` is the work of all ranks, in `unit`s.
    ProgressLine(const Console& console, double total, std::string unit);
    ~ProgressLine();
    ProgressLine(const ProgressLine&) = delete;
    ProgressLine& operator=(const ProgressLine&) = delete;

    void update(double share_done);

private:
    ProgressStyle style_;
    ProgressMeter meter_;
    double total_;
    Stopwatch stopwatch_;
};

/// Lines of aligned columns, with no final line break. `alignment` has '<' or '>' for each column.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment);

}  // namespace knn::cli
