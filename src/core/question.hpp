#pragma once

#include <cstdint>
#include <vector>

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

    [[nodiscard]] bool is_periodic() const { return !box.empty(); }
};

}  // namespace knn
