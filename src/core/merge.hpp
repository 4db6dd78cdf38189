#pragma once

#include <span>

#include "core/metric.hpp"
#include "core/neighbor.hpp"

namespace knn {

/// Leaves in `best` the first best.size() entries of both, in place. Both ascend, and share no row.
void merge_into(std::span<Neighbor> best, std::span<const Neighbor> other);

/// The same for lists of k entries. `others` holds any number of arrays like `best`.
void merge_lists_into(std::span<Neighbor> best, std::span<const Neighbor> others, int64_t k);

/// Takes the rows from `first_row` on out of lists of k entries, and pads those. It is safe where these rows
/// will be scanned again, although they have pushed others out: they would push out the same ones.
void drop_rows_from(int64_t first_row, std::span<Neighbor> lists, int64_t k);

/// Writes each entry's distance_of_key() and stored_row().
void split_lists(Metric metric, std::span<const Neighbor> lists, double* distances, int64_t* rows);

}  // namespace knn
