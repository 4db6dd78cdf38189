#pragma once

#include <functional>
#include <span>
#include <vector>

#include "kernels/tree/range_walk.hpp"
#include "scan/pair_store.hpp"

namespace knn {

/// From one numbering of rows or queries to another. Empty leaves them as they are.
using Renumbering = std::function<int64_t(int64_t)>;

/// `first`, then `second`.
Renumbering chained(Renumbering first, Renumbering second);

/// Receives every pair within a radius, and does with it what the aim says. It owns nothing, so whoever
/// renumbers rows or queries on the way to a back end passes on a copy. Any threads may call it at once.
struct Collector {
    Aim aim = Aim::pairs;
    /// The greatest key within each radius, ascending. Only counts have more than one.
    std::vector<double> keys;
    int threads = 1;

    /// For counts: queries × radii. A pair is counted under the first radius that takes it in.
    std::span<int64_t> counts;
    PairStore* pairs = nullptr;
    /// For components. A query's number is then that of a row.
    DisjointSets<int64_t> sets;

    /// From a query's place in its batch, and from a row's number on the back end.
    Renumbering query_number;
    Renumbering row_number;

    /// What every pair that is wanted sorts before.
    [[nodiscard]] Neighbor limit() const { return {keys.back(), no_neighbor().row}; }

    /// Pairs beyond the radius are passed over. Their indexes count from `first_row`.
    void take(std::span<const Pair> found, int64_t first_row) const;
    /// The same, on its own threads, as are the rest.
    void take_many(std::span<const Pair> found, int64_t first_row) const;

    /// The finished walks, for one radius, of the batch's queries from `first_query` on.
    void take_trails(std::span<const tree::Trail> trails, int64_t first_query, size_t radius,
                     int64_t first_row) const;
    /// What tree::ReportRoots found for the indexes from `first_index` on.
    void take_roots(std::span<const uint32_t> roots, int64_t first_index, int64_t first_row) const;
};

}  // namespace knn
