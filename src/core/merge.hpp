#pragma once

#include <span>

#include "core/neighbor.hpp"

namespace knn {

/// Leaves in `best` the first best.size() entries of both, in place. Both ascend, and share no row.
void merge_into(std::span<Neighbor> best, std::span<const Neighbor> other);

}  // namespace knn
