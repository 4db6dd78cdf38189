#pragma once

#include <functional>

#include "storage/result/result_reader.hpp"

namespace knn {

/// Some consecutive lists of a result. `range` counts lists from 0.
using ListVisitor = std::function<void(RowRange range, const StoredLists& lists)>;

/// A batch of this many entries takes 4 MiB.
inline constexpr int64_t default_batch_entries = int64_t{1} << 18;

/// Visits every list in order, cut to its first `k` entries, in batches of at least one list and otherwise
/// at most `batch_entries`. Throws InputError for an entry that no search can have written, so every row
/// number lies in the header's train_range().
void for_each_batch(const ResultReader& result, int64_t k, int64_t batch_entries, const ListVisitor& visit);

inline void for_each_batch(const ResultReader& result, const ListVisitor& visit) {
    for_each_batch(result, result.header().question.k, default_batch_entries, visit);
}

}  // namespace knn
