#pragma once

#include <span>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// For each of some rows, a number of earlier ones that have the same bytes. It may be too low, but never too
/// high. Only the rows of a sample are looked for, and only if the sample repeats itself.
class Copies {
public:
    static constexpr int64_t bytes_per_row = sizeof(int32_t);
    /// What counting needs besides.
    static int64_t sample_bytes();

    void count(RowsView rows, int threads);

    /// The rows that were counted. Those after them pass for distinct.
    [[nodiscard]] int64_t size() const { return size_; }
    [[nodiscard]] bool are_found() const { return !earlier_.empty(); }
    /// One for each row, or none if no copies were found.
    [[nodiscard]] std::span<const int32_t> counts() const { return earlier_; }

    /// Ties go by row number, so such a row loses to k others, even if one of its copies is left out.
    [[nodiscard]] bool is_surplus(int64_t row, int64_t k) const {
        return row < std::ssize(earlier_) && earlier_[row] > k;
    }

private:
    int64_t size_ = 0;
    std::vector<int32_t> earlier_;
};

}  // namespace knn
