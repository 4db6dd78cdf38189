#pragma once

#include <string>

namespace knn::cli {

enum class ProgressStyle { none, bar, log };

/// Decides what to show of a long task, and when. It reads no clock and writes nothing.
class ProgressMeter {
public:
    /// `unit` names what is counted, in the plural.
    ProgressMeter(ProgressStyle style, std::string unit) : style_(style), unit_(std::move(unit)) {}

    /// What to write, `seconds` after the start; mostly nothing. A bar replaces its own line.
    std::string update(double done, double total, double seconds);

private:
    ProgressStyle style_;
    std::string unit_;
    double shown_at_seconds_ = -1;
};

}  // namespace knn::cli
