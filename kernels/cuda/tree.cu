// A thread for each item of a step, and a warp for each query of a walk.

#include <cub/device/device_radix_sort.cuh>

#include "kernels/cuda/tree.hpp"

namespace knn::cuda {
namespace {

constexpr int step_threads = 256;
/// Small blocks, since a block lasts as long as its slowest query.
constexpr int walk_warps = 2;
/// Several times what fits at once, so that slow blocks even out. More would only crowd at the tally.
constexpr int walk_blocks_per_multiprocessor = 128;

unsigned blocks_for(RowRange items, int block_items) {
    return static_cast<unsigned>(divide_up(items.size(), block_items));
}

template <typename Step>
__global__ void __launch_bounds__(step_threads) step_kernel(Step step, RowRange items) {
    const int64_t item = items.begin + int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
    if (item < items.end) step(item);
}

template <tree::Form form, int width>
__global__ void __launch_bounds__(walk_warps* tree::warp_lanes)
    advance_kernel(tree::Advance step, RowRange items, int warp_items, tree::Effort* total) {
    // Through a shuffle, the compiler sees that all lanes take the same branches.
    const int warp = __shfl_sync(tree::all_lanes, threadIdx.x / tree::warp_lanes, 0);
    const int64_t first = items.begin + int64_t{blockIdx.x} * walk_warps * warp_items + warp;
    tree::Effort effort;
    for (int i = 0; i < warp_items && first + i * walk_warps < items.end; ++i)
        step.run<form, width>(first + i * walk_warps, effort);
    if (threadIdx.x % tree::warp_lanes != 0) return;
    if (effort.pairs > 0) atomicAdd(&total->pairs, effort.pairs);
    if (effort.unfinished > 0) atomicAdd(&total->unfinished, effort.unfinished);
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
    tree::Effort* effort;

    template <tree::Form form, int width>
    void operator()() const {
        const auto warp_items = static_cast<int>(
            divide_up(items.size(), launch.multiprocessors * walk_blocks_per_multiprocessor * walk_warps));
        advance_kernel<form, width>
            <<<blocks_for(items, walk_warps * warp_items), walk_warps * tree::warp_lanes, 0, launch.stream>>>(
                step, items, warp_items, effort);
    }
};

}  // namespace

void run_step(Launch launch, const tree::Step& step, RowRange items) {
    std::visit(StepLauncher{launch, items}, step);
}

void advance_queries(Launch launch, const tree::Advance& step, RowRange items, tree::Effort* effort) {
    tree::with_walker(step.measure, AdvanceLauncher{launch, step, items, effort});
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
