#pragma once

#include <cstdint>

#include "core/metric.hpp"

namespace knn {

/// What is asked of the two tables. Together with them it determines the result.
struct Question {
    Metric metric = Metric::euclidean;
    int64_t k = 1;
    /// Query number i is training row number i, and is left out of its own list.
    bool exclude_self = false;
};

}  // namespace knn
