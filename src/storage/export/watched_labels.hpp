#pragma once

#include <string_view>

#include "core/error.hpp"
#include "storage/file/file_watch.hpp"
#include "storage/input/label_source.hpp"

namespace knn {

/// Labels, targets, groups or ids whose files are watched from before they are opened.
class WatchedLabels {
public:
    /// As for LabelSource.
    WatchedLabels(std::span<const std::string> sources, int64_t rows, const LabelOptions& options);

    [[nodiscard]] const LabelSource& source() const { return source_; }
    /// As FileWatch::check().
    [[nodiscard]] std::vector<std::string> check_files() const { return watch_.check(); }
    /// Refuses even a file that only may have changed, where what was read is not kept to be compared.
    void require_unchanged() const;

    /// As LabelSource::read_integers(), but also of whole numbers that a tool stored as floating point, as
    /// MATLAB does. `remedy` ends the refusal of any other.
    [[nodiscard]] std::vector<int64_t> read_whole_numbers(RowRange rows, std::string_view remedy) const;

private:
    void watch(std::span<const std::string> paths);
    [[nodiscard]] LabelSource open(std::span<const std::string> sources, int64_t rows,
                                   const LabelOptions& options);

    mutable FileWatch watch_;
    LabelSource source_;
};

/// For a label or an id that is to go into a table.
InputError not_utf8(const std::string& place);

}  // namespace knn
