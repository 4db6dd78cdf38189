#pragma once

// How the ranks of one node divide it. These are pure functions: `node` has an entry for each of those ranks.

#include <span>
#include <string>

#include "index/resources.hpp"

namespace knn {

/// At least 1. A CPU counts for a share of one to each rank whose mask holds it.
int default_threads(std::span<const Resources> node, int local_rank);

/// Leaves room for the program itself, and for the page cache.
int64_t default_memory_bytes(std::span<const Resources> node, int local_rank);

/// Advice if the ranks' masks together leave out CPUs that the job could use. Otherwise empty.
std::string idle_cores_note(std::span<const Resources> node);

/// The rank's share of its tightest limit, or nothing if it has none. `node` holds each rank's limits.
std::optional<double> tightest_share(std::span<const std::vector<Limit>> node, int local_rank);

}  // namespace knn
