// Between two stages of a filter: tighten each threshold from the candidates' bounds, and prune by it.

#include <climits>

#include "kernels/cuda/thresholds.cuh"

namespace knn::cuda {
namespace {

/// An integer that orders as the float does. Its own inverse.
__device__ int ordered_bits(int bits) {
    return bits < 0 ? bits ^ INT_MAX : bits;
}

__device__ int ordered(float value) {
    return ordered_bits(__float_as_int(value));
}

/// Every thread of the block gets the result.
template <int threads, typename Combine>
__device__ int reduce(int value, Combine join) {
    for (int width = 16; width > 0; width /= 2) value = join(value, __shfl_xor_sync(~0U, value, width));
    if constexpr (threads > 32) {
        __shared__ int warp_values[threads / 32];
        __syncthreads();
        if (threadIdx.x % 32 == 0) warp_values[threadIdx.x / 32] = value;
        __syncthreads();
        value = warp_values[0];
        for (int warp = 1; warp < threads / 32; ++warp) value = join(value, warp_values[warp]);
    }
    return value;
}

/// The lowest value, near enough, that k of the upper bounds do not exceed; `threshold` if that is lower.
/// Bisection needs no storage, so it serves any k.
template <int threads, typename Upper>
__device__ float select_threshold(Upper upper, int count, int64_t k, float threshold) {
    if (count < k) return threshold;
    int low = INT_MAX;
    int high = INT_MIN;
    for (int i = threadIdx.x; i < count; i += threads) {
        low = min(low, upper(i));
        high = max(high, upper(i));
    }
    low = reduce<threads>(low, [](int a, int b) { return min(a, b); });
    high = min(ordered(threshold), reduce<threads>(high, [](int a, int b) { return max(a, b); }));
    // Throughout, `high` is a valid threshold.
    while (low < high) {
        const auto middle = static_cast<int>((int64_t{low} + high) >> 1);
        int within = 0;
        for (int i = threadIdx.x; i < count; i += threads) within += upper(i) <= middle ? 1 : 0;
        within = reduce<threads>(within, [](int a, int b) { return a + b; });
        if (within < k) {
            low = middle + 1;
        } else {
            high = middle;
            if (within <= k + k / 64) break;
        }
    }
    return __int_as_float(ordered_bits(high));
}

/// Returns how many candidates are left.
template <int threads>
__device__ int settle_query(const Space& space, const Queries& queries, const Train& train, int query,
                            int settled, int count) {
    // Throughout, candidate i belongs to thread i % threads, so these need no barriers.
    constexpr int cached = 32 * threads;
    __shared__ int cached_uppers[cached];
    __shared__ int kept;
    int* places = queries.places + queries.first_candidate(query);
    CandidateValue* values = queries.values + queries.first_candidate(query);
    const RoundedRow rounded = queries.rounded[query];
    const float old_threshold = queries.thresholds[query];

    for (int i = threadIdx.x; i < count; i += threads) {
        CandidateValue value = values[i];
        if (i >= settled) {
            const int position = places[i];
            const int slot = train.slots[position];
            const bool wanted = slot >= 0 && !queries.is_self(query, train.row_offset + slot);
            value.bounds =
                wanted ? score_bounds(space.certificate, rounded, train.rounded[position], value.accumulator)
                       : LevelBounds{INFINITY, INFINITY};
            value.bounds.upper = fminf(value.bounds.upper, INFINITY);  // NaN proves nothing
            places[i] = wanted ? slot : -1;
            values[i] = value;
        }
        if (i < cached) cached_uppers[i] = ordered(value.bounds.upper);
    }
    const auto upper = [&](int i) { return i < cached ? cached_uppers[i] : ordered(values[i].bounds.upper); };
    const float threshold = select_threshold<threads>(upper, count, space.k, old_threshold);

    if (threadIdx.x == 0) kept = 0;
    for (int first = 0; first < count; first += threads) {
        const int i = first + static_cast<int>(threadIdx.x);
        const int slot = i < count ? places[i] : -1;
        const CandidateValue value = i < count ? values[i] : CandidateValue{};
        __syncthreads();  // survivors move only to places that have been read
        if (slot < 0 || value.bounds.lower > threshold) continue;
        const int to = atomicAdd(&kept, 1);
        places[to] = slot;
        values[to] = value;
    }
    __syncthreads();
    if (threadIdx.x == 0) set_threshold(space, queries, query, threshold);
    return threadIdx.x == 0 ? kept : 0;
}

template <int threads>
__global__ void __launch_bounds__(threads)
    settle_kernel(Space space, const __grid_constant__ Queries queries, QuerySet set,
                  const __grid_constant__ Train train, int* overflowed, StageTally* tally) {
    StageTally own;  // only the first thread's counts
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        const int query = set[member];
        const int count = queries.counts[query];
        const int settled = queries.settled_counts[query];
        if (count == settled) continue;
        __syncthreads();
        const bool overflow = count > queries.capacity;
        const int kept =
            overflow ? settled : settle_query<threads>(space, queries, train, query, settled, count);
        if (threadIdx.x != 0) continue;

        if (overflow) overflowed[atomicAdd(&tally->overflows, 1)] = query;
        queries.counts[query] = queries.settled_counts[query] = kept;
        const int hits = overflow ? queries.capacity : count - settled;
        own.hits += hits;
        own.most_hits = max(own.most_hits, hits);
        own.most_kept = max(own.most_kept, kept);
    }
    if (threadIdx.x != 0 || own.hits == 0) return;
    atomicAdd(&tally->hits, own.hits);
    atomicMax(&tally->most_hits, own.most_hits);
    atomicMax(&tally->most_kept, own.most_kept);
}

}  // namespace

void settle(Launch launch, Space space, Queries queries, QuerySet set, Train train, int* overflowed,
            Tally* tally) {
    const int threads = queries.capacity <= max_warp_capacity ? 32 : large_block_threads;
    const auto kernel = threads == 32 ? settle_kernel<32> : settle_kernel<large_block_threads>;
    kernel<<<resident_blocks(launch, set, threads), threads, 0, launch.stream>>>(space, queries, set, train,
                                                                                 overflowed, &tally->stage);
}

}  // namespace knn::cuda
