#pragma once

#include <string_view>

#include "storage/file/file_watch.hpp"
#include "storage/input/label_source.hpp"

namespace knn {

/// Labels, targets or groups whose files are watched from before they are opened.
class WatchedLabels {
public:
    /// As for LabelSource.
    WatchedLabels(std::span<const std::string> sources, int64_t rows, const LabelOptions& options);

    [[nodiscard]] const LabelSource& source() const { return source_; }
    /// As FileWatch::check().
    [[nodiscard]] std::vector<std::string> check_files() const { return watch_.check(); }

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

}  // namespace knn
