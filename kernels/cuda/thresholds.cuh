#pragma once

// What the kernels that walk a set of queries, a block to a query, have in common.

#include <algorithm>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

/// A warp serves lists up to this capacity, and a large block longer ones.
inline constexpr int max_warp_capacity = 1024;
inline constexpr int large_block_threads = 256;

/// Enough blocks to fill the device. They stride through the set.
inline int resident_blocks(Launch launch, QuerySet set, int threads) {
    return std::min(set.count, launch.multiprocessors * std::min(32, 2048 / threads));
}

__device__ inline CutTerms terms_under(const Space& space, RoundedRow rounded, float threshold) {
    return threshold == set_aside ? CutTerms{INFINITY, 0, 0, 1}
                                  : query_cut_terms(space.certificate, rounded, threshold);
}

__device__ inline void set_threshold(const Space& space, const Queries& queries, int query,
                                     RoundedRow rounded, float threshold) {
    queries.thresholds[query] = threshold;
    queries.terms[query] = terms_under(space, rounded, threshold);
}

__device__ inline float level_of_limit(const Space& space, const Queries& queries, int query) {
    return level_of_key(space.certificate, space.frame_scale, queries.key_maps[query],
                        queries.limits[query].key);
}

}  // namespace knn::cuda
