#pragma once

// A few rows from all over a table, for choices that affect only the speed.

#include "cluster/comm/group.hpp"
#include "core/row_source.hpp"
#include "index/budget.hpp"
#include "scan/backend.hpp"

namespace knn {

struct UsedRows {
    const RowSource& source;
    RowRange rows;
};

/// Collective. Rank 0 reads one sample of each table, and every rank shows them to its own back end.
/// Throws AgreedError.
Forecast forecast_together(const Group& group, const Backend& backend, const Shape& shape, UsedRows train,
                           UsedRows queries, const Budget& budget);

}  // namespace knn
