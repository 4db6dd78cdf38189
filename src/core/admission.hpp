#pragma once

#include <cstdint>

#include "core/host_device.hpp"

namespace knn {

/// Which training rows the queries of a batch may have as neighbours. Every search asks it before a row can
/// tighten a threshold. kernels/opencl/layout.cl mirrors it.
struct Admission {
    /// The training row that the batch's first query is, where each is left out of its own list. Else −1.
    int64_t first_own_row = -1;

    /// `query` counts from the start of the batch, and `row` from the start of the table.
    [[nodiscard]] KNN_HOST_DEVICE bool admits(int64_t query, int64_t row) const {
        return first_own_row < 0 || row != first_own_row + query;
    }
};

}  // namespace knn
