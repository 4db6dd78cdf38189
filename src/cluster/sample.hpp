#pragma once

// A few rows from all over a table, for choices that affect only the speed.

#include <vector>

#include "cluster/comm/group.hpp"
#include "core/row_source.hpp"
#include "index/budget.hpp"
#include "scan/backend.hpp"

namespace knn {

/// `rows` rows of `part`, in a few blocks: each read may cost a seek, or inflating a storage chunk.
std::vector<std::byte> read_sample(const RowSource& source, RowRange part, int64_t rows, int threads);

struct UsedRows {
    const RowSource& source;
    RowRange rows;
};

/// Collective. Rank 0 reads one sample of each table, and every rank shows them to its own back end.
/// Throws AgreedError.
Forecast forecast_together(const Group& group, const Backend& backend, const Shape& shape, UsedRows train,
                           UsedRows queries, const Budget& budget);

}  // namespace knn
