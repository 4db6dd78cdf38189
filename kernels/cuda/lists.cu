// Where re-ranked candidates go: into the sorted lists of the k best, or on their way to a collector.

#include "kernels/cuda/thresholds.cuh"

namespace knn::cuda {
namespace {

__global__ void reset_kernel(Space space, const __grid_constant__ Queries queries, QuerySet set,
                             bool has_limits) {
    const int64_t first = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    const int64_t stride = int64_t{gridDim.x} * blockDim.x;
    for (int64_t i = first; i < set.count * space.k; i += stride)
        queries.lists[set.first * space.k + i] = no_neighbor();
    for (int64_t member = first; member < set.count; member += stride) {
        const int query = set[static_cast<int>(member)];
        if (!has_limits) queries.limits[query] = no_neighbor();
        queries.counts[query] = queries.settled_counts[query] = 0;
        set_threshold(space, queries, query, queries.rounded[query], level_of_limit(space, queries, query));
    }
}

/// A bitonic sort in which every exchange is upwards, so that it needs no padding. Ends with a barrier.
template <int threads>
__device__ void sort(Neighbor* entries, int size) {
    for (int half = 1; half < size; half *= 2) {
        for (int gap = half; gap > 0; gap /= 2) {
            __syncthreads();
            for (int pair = threadIdx.x;; pair += threads) {
                const int low = 2 * pair - (pair & (gap - 1));
                if (low >= size) break;
                const int high = gap == half ? low ^ (2 * half - 1) : low + gap;
                if (high >= size) continue;
                const Neighbor a = entries[low];
                const Neighbor b = entries[high];
                if (!(b < a)) continue;
                entries[low] = b;
                entries[high] = a;
            }
        }
    }
    __syncthreads();
}

/// How many entries at the front satisfy `before`.
template <typename Before>
__device__ int count_front(const Neighbor* entries, int size, Before before) {
    int low = 0;
    while (low < size) {
        const int middle = low + (size - low) / 2;
        if (before(entries[middle])) {
            low = middle + 1;
        } else {
            size = middle;
        }
    }
    return low;
}

constexpr int piece_per_thread = merge_piece / large_block_threads;

/// Merges sorted entries into a list, in place: an entry's new place is its rank in both.
template <int threads>
__device__ void merge_piece(Neighbor* list, int k, const Neighbor* piece, int size) {
    __shared__ int ranks[piece_per_thread * threads];
    for (int i = threadIdx.x; i < size; i += threads) {
        ranks[i] = i + count_front(list, k, [&](Neighbor listed) { return listed < piece[i]; });
    }
    __syncthreads();
    // Entries move only towards the end, so working from there overwrites nothing that is still needed.
    for (int end = k; end > ranks[0]; end -= threads) {
        const int from = end - 1 - static_cast<int>(threadIdx.x);
        const Neighbor listed = from >= 0 ? list[from] : no_neighbor();
        __syncthreads();
        const int to = from + count_front(piece, size, [&](Neighbor fresh) { return !(listed < fresh); });
        if (from >= 0 && to < k) list[to] = listed;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < size; i += threads) {
        if (ranks[i] < k) list[ranks[i]] = piece[i];
    }
    __syncthreads();
}

template <int threads>
__global__ void __launch_bounds__(threads)
    merge_kernel(Space space, const __grid_constant__ Queries queries, QuerySet set, int64_t row_offset,
                 int min_count, int begin, int end) {
    constexpr int piece_size = piece_per_thread * threads;
    __shared__ Neighbor piece[piece_size];
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        const int query = set[member];
        const int count = queries.counts[query];
        if (count < min_count) continue;
        Neighbor* list = queries.lists + query * space.k;
        const Neighbor limit = queries.limits[query];

        for (int first = begin; first < min(count, end); first += piece_size) {
            const int size = min(piece_size, min(count, end) - first);
            for (int i = threadIdx.x; i < size; i += threads) {
                const int64_t at = queries.first_candidate(query) + first + i;
                const Neighbor entry{queries.values[at].key, row_offset + queries.places[at]};
                piece[i] = entry < limit ? entry : no_neighbor();
            }
            sort<threads>(piece, size);
            merge_piece<threads>(list, static_cast<int>(space.k), piece, size);
        }

        __syncthreads();
        if (threadIdx.x != 0 || end < queries.capacity) continue;
        queries.counts[query] = queries.settled_counts[query] = 0;
        if (list[space.k - 1] < limit) queries.limits[query] = list[space.k - 1];
        set_threshold(space, queries, query, queries.rounded[query],
                      fminf(queries.thresholds[query], level_of_limit(space, queries, query)));
    }
}

/// A warp takes a query.
__global__ void collect_kernel(const __grid_constant__ Queries queries, QuerySet set, Pair* pairs,
                               int64_t room, Tally* tally) {
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        const int query = set[member];
        const int count = queries.counts[query];
        if (count == 0) continue;
        const auto own = static_cast<long long>(threadIdx.x == 0 ? atomicAdd(&tally->collected, count) : 0);
        const int64_t place = __shfl_sync(~0U, own, 0);
        const auto left = static_cast<int>(std::clamp<int64_t>(place + count - room, 0, count));
        for (int i = left + static_cast<int>(threadIdx.x); i < count; i += 32) {
            const int64_t at = queries.first_candidate(query) + i;
            pairs[place + i - left] = {queries.values[at].key, query,
                                       static_cast<uint32_t>(queries.places[at])};
        }
        if (threadIdx.x == 0) queries.counts[query] = queries.settled_counts[query] = left;
    }
}

}  // namespace

void collect_candidates(Launch launch, Queries queries, QuerySet set, Pair* pairs, int64_t room,
                        Tally* tally) {
    collect_kernel<<<resident_blocks(launch, set, 32), 32, 0, launch.stream>>>(queries, set, pairs, room,
                                                                               tally);
}

void reset_lists(Launch launch, Space space, Queries queries, QuerySet set, bool has_limits) {
    constexpr int threads = 256;
    const int64_t blocks =
        std::min<int64_t>(divide_up(set.count * space.k, threads), launch.multiprocessors * 8);
    reset_kernel<<<blocks, threads, 0, launch.stream>>>(space, queries, set, has_limits);
}

void merge_candidates(Launch launch, Space space, Queries queries, QuerySet set, int64_t row_offset,
                      int min_count, int begin, int end) {
    const int threads = queries.capacity <= max_warp_capacity ? 32 : large_block_threads;
    const auto kernel = threads == 32 ? merge_kernel<32> : merge_kernel<large_block_threads>;
    kernel<<<resident_blocks(launch, set, threads), threads, 0, launch.stream>>>(
        space, queries, set, row_offset, min_count, begin, end);
}

}  // namespace knn::cuda
