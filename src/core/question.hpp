#pragma once

#include <cstdint>
#include <vector>

#include "core/admission.hpp"
#include "core/metric.hpp"

namespace knn {

/// What is asked of the two tables. Together with them it determines the result.
struct Question {
    Metric metric = Metric::euclidean;
    int64_t k = 1;
    /// Query number i is training row number i, and is left out of its own list.
    bool exclude_self = false;
    /// Empty, or each column's period: 0 for an open column. Only for the two Euclidean metrics.
    std::vector<double> box;

    /// For a batch that begins with that query.
    [[nodiscard]] Admission admission(int64_t first_query) const { return {exclude_self ? first_query : -1}; }

    [[nodiscard]] bool is_periodic() const { return !box.empty(); }
};

/// Question::box for what a user gave: one length for all columns, or one for each.
inline std::vector<double> box_of(std::vector<double> lengths, int64_t columns) {
    if (lengths.size() == 1) lengths.assign(columns, double{lengths.front()});
    // Zeros of the wrong count stay, for check_box() to refuse.
    if (lengths == std::vector<double>(lengths.empty() ? 0 : columns, 0)) lengths.clear();
    return lengths;
}

}  // namespace knn
