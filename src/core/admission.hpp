#pragma once

#include <cstdint>

#include "core/host_device.hpp"
#include "knn/rows.hpp"

namespace knn {

/// Which training rows the queries of a batch may have as neighbours. Every search asks it before a row can
/// tighten a threshold. kernels/opencl/layout.cl mirrors it.
struct Admission {
    /// The training row that the batch's first query is, where each is left out of its own list. Else −1.
    int64_t first_own_row = -1;

    Grouping grouping = Grouping::any;
    /// Unless any group will do: that of each query, and of each row from first_grouped_row on.
    const int32_t* query_groups = nullptr;
    const int32_t* row_groups = nullptr;
    int64_t first_grouped_row = 0;

    [[nodiscard]] KNN_HOST_DEVICE bool is_grouped() const { return grouping != Grouping::any; }

    /// If it is grouped.
    [[nodiscard]] KNN_HOST_DEVICE bool admits_group(int32_t of_query, int32_t of_row) const {
        return (of_query == of_row) == (grouping == Grouping::same);
    }

    /// `query` counts from the start of the batch, and `row` from the start of the table.
    [[nodiscard]] KNN_HOST_DEVICE bool admits(int64_t query, int64_t row) const {
        if (first_own_row >= 0 && row == first_own_row + query) return false;
        return !is_grouped() || admits_group(query_groups[query], row_groups[row - first_grouped_row]);
    }
};

}  // namespace knn
