#pragma once

// Arithmetic on what a search has yet to do. All of it is pure.

#include <span>
#include <vector>

#include "cluster/plan.hpp"
#include "core/checkpoint_store.hpp"

namespace knn {

/// Sorts ranges that do not overlap, drops the empty ones, and joins those that touch.
std::vector<RowRange> joined(std::vector<RowRange> ranges);

/// A self-join of 3.1 billion rows has more pairs than int64_t can count.
__extension__ using Pairs = __int128;

Pairs pairs_left(std::span<const WorkItem> work);

/// The runs that one rank scans for each batch of `item`, a round each. They cover `item.rows_left` once:
/// over all ranks under Split::train, and on each alike under Split::queries.
std::vector<RowRange> runs_of(const WorkItem& item, const Plan& plan, int rank);

/// What is left of `work` when all queries before `batch` are finished, and `batch` has yet to meet
/// `rows_left`.
std::vector<WorkItem> work_after(std::span<const WorkItem> work, RowRange batch,
                                 std::vector<RowRange> rows_left);

}  // namespace knn
