// Between two stages of a filter: tighten each threshold from the candidates' bounds, and prune by it.

#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <climits>

#include "core/ordinal.hpp"
#include "kernels/cuda/thresholds.cuh"

namespace knn::cuda {
namespace {

namespace cg = cooperative_groups;

/// Every thread of the block gets the result.
template <int threads, typename Combine>
__device__ int reduce(int value, Combine join) {
    value = cg::reduce(cg::tiled_partition<32>(cg::this_thread_block()), value, join);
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
    low = reduce<threads>(low, cg::less<int>());
    high = min(to_ordinal(threshold), reduce<threads>(high, cg::greater<int>()));
    // Throughout, `high` is a valid threshold.
    while (low < high) {
        const auto middle = static_cast<int>((int64_t{low} + high) >> 1);
        int within = 0;
        for (int i = threadIdx.x; i < count; i += threads) within += upper(i) <= middle ? 1 : 0;
        within = reduce<threads>(within, cg::plus<int>());
        if (within < k) {
            low = middle + 1;
        } else {
            high = middle;
            if (within <= k + k / 64) break;
        }
    }
    return from_ordinal(high);
}

/// A thread takes this many candidates at a time, so that their loads are in flight together.
constexpr int abreast = 4;

struct Candidate {
    int place;
    CandidateValue value;
};

/// One query's candidates. Candidate i belongs to thread i % threads until it is moved.
template <int threads>
struct Candidates {
    int* places;
    CandidateValue* values;
    int count;

    [[nodiscard]] __device__ static int index(int first, int j) {
        return first + j * threads + static_cast<int>(threadIdx.x);
    }

    /// Beyond the end, the place is −1.
    __device__ void load(int first, Candidate (&out)[abreast]) const {
#pragma unroll
        for (int j = 0; j < abreast; ++j) {
            const int i = index(first, j);
            out[j] = i < count ? Candidate{places[i], values[i]} : Candidate{-1, {}};
        }
    }

    __device__ void store(int i, Candidate candidate) const {
        places[i] = candidate.place;
        values[i] = candidate.value;
    }
};

/// Returns, to the first thread, how many candidates are left.
template <int threads>
__device__ int settle_query(const Space& space, const Queries& queries, const Train& train,
                            const Settling& how, int query, int settled, int count) {
    constexpr int cached = 32 * threads;
    __shared__ int cached_uppers[cached];
    __shared__ int kept;
    const int64_t first_candidate = queries.first_candidate(query);
    const Candidates<threads> all{queries.places + first_candidate, queries.values + first_candidate, count};
    const RoundedRow rounded = queries.rounded[query];
    const float old_threshold = queries.thresholds[query];
    // A short list stays in registers throughout.
    const bool is_short = count <= abreast * threads;

    const auto rating = [&](LevelBounds bounds) {
        if (how.optimism == 0) return to_ordinal(bounds.upper);
        return to_ordinal(fminf(bounds.upper - how.optimism * (bounds.upper - bounds.lower), INFINITY));
    };

    Candidate own[abreast];
    for (int first = 0; first < count; first += abreast * threads) {
        all.load(first, own);
        int slots[abreast];
        RoundedRow rows[abreast];
#pragma unroll
        for (int j = 0; j < abreast; ++j) {
            if (all.index(first, j) < settled || own[j].place < 0) continue;
            slots[j] = train.slots[own[j].place];
            rows[j] = train.rounded[own[j].place];
        }
#pragma unroll
        for (int j = 0; j < abreast; ++j) {
            const int i = all.index(first, j);
            if (i >= count) break;
            if (i >= settled) {
                LevelBounds bounds{INFINITY, INFINITY};
                const bool wanted =
                    slots[j] >= 0 && queries.admission.admits(query, train.row_offset + slots[j]);
                if (wanted)
                    bounds = score_bounds(space.certificate, rounded, rows[j], own[j].value.accumulator);
                own[j].place = wanted ? slots[j] : -1;
                own[j].value.bounds = {bounds.lower, fminf(bounds.upper, INFINITY)};  // NaN proves nothing
                if (!is_short) all.store(i, own[j]);
            }
            if (i < cached) cached_uppers[i] = rating(own[j].value.bounds);
        }
    }
    const auto upper = [&](int i) { return i < cached ? cached_uppers[i] : rating(all.values[i].bounds); };
    const float threshold = select_threshold<threads>(upper, count, how.rank, old_threshold);

    if (threadIdx.x == 0) kept = 0;
    for (int first = 0; first < count; first += abreast * threads) {
        if (!is_short) all.load(first, own);
        __syncthreads();  // survivors move only to places that have been read
#pragma unroll
        for (const Candidate& candidate : own) {
            if (candidate.place >= 0 && !(candidate.value.bounds.lower > threshold))
                all.store(atomicAdd(&kept, 1), candidate);
        }
    }
    __syncthreads();
    if (threadIdx.x != 0) return 0;
    set_threshold(space, queries, query, rounded, threshold);
    return kept;
}

/// It waits on memory, so the bound holds it to 64 registers, which lets many blocks run at once.
template <int threads>
__global__ void __launch_bounds__(1024)
    settle_kernel(Space space, const __grid_constant__ Queries queries, QuerySet set,
                  const __grid_constant__ Train train, Settling how, StageTally* tally) {
    StageTally own;  // only the first thread's counts
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        const int query = set[member];
        const int count = queries.counts[query];
        const int settled = queries.settled_counts[query];
        if (count == settled) continue;
        __syncthreads();
        const bool overflow = count > queries.capacity;
        const bool is_aside = how.sets_aside && (overflow || queries.thresholds[query] == set_aside);
        int kept = is_aside ? 0 : settled;
        if (!overflow && !is_aside)
            kept = settle_query<threads>(space, queries, train, how, query, how.are_bounded ? count : settled,
                                         count);
        if (threadIdx.x != 0) continue;

        if (overflow) {
            const int place = atomicAdd(&tally->overflows, 1);
            if (how.overflowed != nullptr) how.overflowed[place] = query;
            if (is_aside) set_threshold(space, queries, query, {}, set_aside);
        }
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

void settle(Launch launch, Space space, Queries queries, QuerySet set, Train train, Settling how,
            Tally* tally) {
    const int threads = queries.capacity <= max_warp_capacity ? 32 : large_block_threads;
    const auto kernel = threads == 32 ? settle_kernel<32> : settle_kernel<large_block_threads>;
    kernel<<<resident_blocks(launch, set, threads), threads, 0, launch.stream>>>(space, queries, set, train,
                                                                                 how, &tally->stage);
}

}  // namespace knn::cuda
