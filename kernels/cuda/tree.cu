// A thread for each item of a step.

#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/tree.hpp"

namespace knn::cuda {
namespace {

constexpr int step_threads = 256;
/// Small blocks, since a block lasts as long as its slowest query.
constexpr int heap_threads = 32;
/// What every GPU gives a block without being asked.
constexpr int64_t most_scratch_bytes = 48 * kibibyte;

__device__ int64_t own_item(RowRange items) {
    return items.begin + int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

unsigned blocks_for(RowRange items, int threads) {
    return static_cast<unsigned>(divide_up(items.size(), threads));
}

/// 0 where the heaps are too large, and stay in global memory.
size_t scratch_bytes(int k) {
    const int64_t bytes = int64_t{k} * heap_threads * sizeof(Neighbor);
    return bytes <= most_scratch_bytes ? bytes : 0;
}

/// Threads interleave their entries, so that no two meet in a bank wherever they are in their heaps.
__device__ tree::Heap own_scratch(bool has_scratch) {
    extern __shared__ Neighbor heap_entries[];
    return {has_scratch ? heap_entries + threadIdx.x : nullptr, heap_threads};
}

__device__ unsigned warp_sum(unsigned value) {
    for (int distance = 16; distance > 0; distance /= 2) value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

template <typename Step>
__global__ void __launch_bounds__(step_threads) step_kernel(Step step, RowRange items) {
    const int64_t item = own_item(items);
    if (item < items.end) step(item);
}

template <tree::Form form, int width>
__global__ void __launch_bounds__(heap_threads)
    advance_kernel(tree::Advance step, RowRange items, bool has_scratch, tree::Tally* tally) {
    const int64_t item = own_item(items);
    tree::Effort effort;
    if (item < items.end) effort = step.run<form, width>(item, own_scratch(has_scratch));
    const unsigned pairs = warp_sum(effort.pairs);
    const unsigned unfinished = warp_sum(effort.unfinished);
    if (threadIdx.x == 0 && pairs > 0) atomicAdd(&tally->pairs, pairs);
    if (threadIdx.x == 0 && unfinished > 0) atomicAdd(&tally->unfinished, unfinished);
}

__global__ void __launch_bounds__(heap_threads)
    sort_lists_kernel(tree::SortLists step, RowRange items, bool has_scratch) {
    const int64_t item = own_item(items);
    if (item < items.end) step.run(item, own_scratch(has_scratch));
}

struct StepLauncher {
    Launch launch;
    RowRange items;

    template <typename Step>
    void operator()(const Step& step) const {
        step_kernel<<<blocks_for(items, step_threads), step_threads, 0, launch.stream>>>(step, items);
    }
};

struct AdvanceLauncher {
    Launch launch;
    const tree::Advance& step;
    RowRange items;
    tree::Tally* tally;

    template <tree::Form form, int width>
    void operator()() const {
        const size_t bytes = scratch_bytes(step.k);
        advance_kernel<form, width><<<blocks_for(items, heap_threads), heap_threads, bytes, launch.stream>>>(
            step, items, bytes > 0, tally);
    }
};

}  // namespace

void run_step(Launch launch, const tree::Step& step, RowRange items) {
    std::visit(StepLauncher{launch, items}, step);
}

void advance_queries(Launch launch, const tree::Advance& step, RowRange items, tree::Tally* tally) {
    tree::with_walker(step.measure, AdvanceLauncher{launch, step, items, tally});
}

void sort_lists(Launch launch, const tree::SortLists& step, RowRange items) {
    const size_t bytes = scratch_bytes(step.k);
    sort_lists_kernel<<<blocks_for(items, heap_threads), heap_threads, bytes, launch.stream>>>(step, items,
                                                                                               bytes > 0);
}

cudaError_t sort_pairs(Launch launch, tree::SortArrays& arrays, int rows, int bits) {
    cub::DoubleBuffer<uint64_t> keys(arrays.keys[0], arrays.keys[1]);
    cub::DoubleBuffer<uint32_t> values(arrays.values[0], arrays.values[1]);
    const cudaError_t status = cub::DeviceRadixSort::SortPairs(arrays.space, arrays.space_bytes, keys, values,
                                                               rows, 0, bits, launch.stream);
    arrays = {{keys.Alternate(), keys.Current()},
              {values.Alternate(), values.Current()},
              arrays.space,
              arrays.space_bytes};
    return status;
}

}  // namespace knn::cuda
