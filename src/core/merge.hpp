#pragma once

#include <span>

#include "core/neighbor.hpp"

namespace knn {

/// Leaves in `best` the first best.size() entries of both, in place. Both ascend, and share no row.
void merge_into(std::span<Neighbor> best, std::span<const Neighbor> other);

/// Takes the rows from `first_row` on out of lists of k entries, and pads those. It is safe where these rows
/// will be scanned again, although they have pushed others out: they would push out the same ones.
void drop_rows_from(int64_t first_row, std::span<Neighbor> lists, int64_t k);

}  // namespace knn
