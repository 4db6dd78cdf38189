// The Hopper filter. A persistent block has one warp that loads panels by bulk copy, and warpgroups that each
// multiply 64 queries with a tile and test the sums. While one tests, the others keep the tensor cores busy.

#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/schedule.cuh"
#include "kernels/cuda/tile_tester.cuh"

namespace knn::cuda {
namespace {

constexpr int warpgroup_threads = 128;
constexpr int tile_panels = tile_rows / panel_rows;
constexpr int max_stages = 6;
constexpr int swizzle_alignment = 1024;

constexpr int groups = 2;
constexpr int threads = (groups + 1) * warpgroup_threads;
constexpr int block_queries = groups * panel_rows;
/// Blocks that have different queries and share each tile by multicast, which spares the L2 cache and its
/// power.
constexpr int cluster_blocks = 2;
constexpr int loader_registers = 40;
constexpr int worker_registers = 232;
static_assert(query_multiple % (block_queries * cluster_blocks) == 0);
static_assert((groups * worker_registers + loader_registers) * warpgroup_threads <= 65536);

/// Narrow queries stay in shared memory for a whole item. Wide ones pass through the ring with the tile.
struct SharedLayout {
    int slices;
    int last_steps;
    bool queries_stay;
    int stages;
    int stage_bytes;
    int ring_offset;

    [[nodiscard]] int bytes() const { return ring_offset + stages * stage_bytes + swizzle_alignment; }
};

struct Barriers {
    uint64_t filled[max_stages];
    uint64_t emptied[max_stages];
    uint64_t queries_filled;
    uint64_t queries_emptied;
};

constexpr int queued_hits = 4 * groups * queue_length;
constexpr int static_shared_bytes = sizeof(Barriers) + queued_hits * sizeof(QueuedHits) + 16;

SharedLayout make_layout(Operand operand, int shared_bytes) {
    const int room = (shared_bytes - swizzle_alignment - static_shared_bytes) / panel_bytes;
    const int slices = operand.slices();
    const bool stay = room - slices * groups >= 4 * tile_panels;
    const int resident_panels = stay ? slices * groups : 0;
    const int stage_panels = tile_panels + (stay ? 0 : groups);
    return {slices,
            operand.steps() - (slices - 1) * slice_steps,
            stay,
            std::min(max_stages, (room - resident_panels) / stage_panels),
            stage_panels * panel_bytes,
            resident_panels * panel_bytes};
}

/// A place in the ring of stages.
struct Cursor {
    int stage = 0;
    int parity = 0;

    __device__ void advance(int stages) {
        if (++stage < stages) return;
        stage = 0;
        parity ^= 1;
    }
};

/// What the loader and the workers both know.
struct Pipeline {
    const FilterWork& work;
    const Schedule& schedule;
    const SharedLayout& layout;
    uint32_t buffers;
    uint32_t barriers;

    [[nodiscard]] __device__ uint32_t stage(int index) const {
        return buffers + layout.ring_offset + index * layout.stage_bytes;
    }
    [[nodiscard]] __device__ uint32_t filled(int stage) const {
        return barriers + offsetof(Barriers, filled) + 8 * stage;
    }
    [[nodiscard]] __device__ uint32_t emptied(int stage) const {
        return barriers + offsetof(Barriers, emptied) + 8 * stage;
    }
    [[nodiscard]] __device__ uint32_t queries_filled() const {
        return barriers + offsetof(Barriers, queries_filled);
    }
    [[nodiscard]] __device__ uint32_t queries_emptied() const {
        return barriers + offsetof(Barriers, queries_emptied);
    }
};

__device__ int first_member(const Schedule& schedule, int item) {
    return (schedule.block(item) * cluster_blocks + static_cast<int>(blockIdx.x % cluster_blocks)) *
           block_queries;
}

__device__ void load(const Pipeline& pipeline) {
    const FilterWork& work = pipeline.work;
    const SharedLayout& layout = pipeline.layout;
    Cursor cursor;
    int item_parity = 0;
    for (int item = blockIdx.x / cluster_blocks; item < pipeline.schedule.items();
         item += gridDim.x / cluster_blocks) {
        const int query_panel = (work.set.first + first_member(pipeline.schedule, item)) / panel_rows;
        const auto load_queries = [&](uint32_t to, int slice, uint32_t barrier) {
#pragma unroll 1
            for (int i = 0; i < groups; ++i) {
                ptx::bulk_copy(to + i * panel_bytes, work.query_operand.panel(query_panel + i, slice),
                               panel_bytes, barrier);
            }
        };
        if (layout.queries_stay) {
            ptx::barrier_wait(pipeline.queries_emptied(), item_parity ^= 1);
            ptx::barrier_expect(pipeline.queries_filled(), layout.ring_offset);
#pragma unroll 1
            for (int slice = 0; slice < layout.slices; ++slice) {
                load_queries(pipeline.buffers + slice * groups * panel_bytes, slice,
                             pipeline.queries_filled());
            }
        }

        const TileSet tiles = work.tiles.part(pipeline.schedule.parts, pipeline.schedule.part(item));
        for (int left = tiles.count, tile = tiles[0]; left > 0; --left, tile = work.tiles.after(tile)) {
#pragma unroll 1
            for (int slice = 0; slice < layout.slices; ++slice, cursor.advance(layout.stages)) {
                const uint32_t to = pipeline.stage(cursor.stage);
                const uint32_t filled = pipeline.filled(cursor.stage);
                ptx::barrier_wait(pipeline.emptied(cursor.stage), cursor.parity ^ 1);
                ptx::barrier_expect(filled, layout.stage_bytes);
#pragma unroll 1
                for (int i = blockIdx.x % cluster_blocks; i < tile_panels; i += cluster_blocks) {
                    const std::byte* from = work.train.operand.panel(tile * tile_panels + i, slice);
                    ptx::bulk_multicast(to + i * panel_bytes, from, panel_bytes, filled,
                                        (1 << cluster_blocks) - 1);
                }
                if (!layout.queries_stay) load_queries(to + tile_panels * panel_bytes, slice, filled);
            }
        }
    }
}

template <OperandType type, int steps>
__device__ void multiply_slice(int (&sums)[128], uint32_t queries, uint32_t rows, bool add) {
    ptx::wgmma_begin();
#pragma unroll
    for (int step = 0; step < steps; ++step) {
        ptx::wgmma<type>(sums, queries + step * step_bytes / 16, rows + step * step_bytes / 16,
                         add || step > 0);
    }
    ptx::wgmma_commit();
}

template <OperandType type, int last_steps>
__device__ void multiply_and_test(const Pipeline& pipeline, int group) {
    const FilterWork& work = pipeline.work;
    const SharedLayout& layout = pipeline.layout;
    const int lane = threadIdx.x % 32;
    const uint32_t barriers = ptx::opaque(pipeline.barriers);
    const auto release = [&](int stage) {
        const uint32_t emptied = barriers + offsetof(Barriers, emptied) + 8 * stage;
        if (lane < cluster_blocks) ptx::barrier_arrive_at(emptied, lane);
    };
    // Time between a tile's last instruction and the next tile's first may idle the tensor cores, so all that
    // can be is worked out here.
    const uint32_t first_rows = ptx::opaque(ptx::wgmma_descriptor(pipeline.stage(0)));
    const uint32_t query_panels =
        layout.queries_stay ? pipeline.buffers : pipeline.stage(0) + tile_panels * panel_bytes;
    const uint32_t first_queries = ptx::opaque(ptx::wgmma_descriptor(query_panels + group * panel_bytes));
    const uint32_t stage_step = ptx::opaque(layout.stage_bytes / 16);
    const uint32_t query_stage_step = ptx::opaque(layout.queries_stay ? 0 : stage_step);
    const uint32_t query_slice_step = ptx::opaque(layout.queries_stay ? groups * panel_bytes / 16 : 0);
    const auto slices = static_cast<int>(ptx::opaque(layout.slices));
    const auto stages = static_cast<int>(ptx::opaque(layout.stages));
    const auto rows_at = [&](Cursor at) { return first_rows + at.stage * stage_step; };
    const auto queries_at = [&](Cursor at, int slice) {
        return first_queries + at.stage * query_stage_step + slice * query_slice_step;
    };
    const auto wait_until_filled = [&](Cursor at) {
        ptx::barrier_wait(barriers + offsetof(Barriers, filled) + 8 * at.stage, at.parity);
    };

    __shared__ QueuedHits queued[queued_hits];
    TileTester<type> tester(work, queued + threadIdx.x / 32 * queue_length);
    Cursor cursor;

    int sums[128] = {};
    int item_parity = 1;
    for (int item = blockIdx.x / cluster_blocks; item < pipeline.schedule.items();
         item += gridDim.x / cluster_blocks) {
        const TileSet tiles = work.tiles.part(pipeline.schedule.parts, pipeline.schedule.part(item));
        tester.begin(first_member(pipeline.schedule, item) + static_cast<int>(threadIdx.x / 32) * 16, tiles);
        if (layout.queries_stay) ptx::barrier_wait(pipeline.queries_filled(), item_parity ^= 1);
        for (int number = 0; number < tiles.count; ++number) {
            int previous = 0;
#pragma unroll 1
            for (int slice = 0; slice + 1 < slices; ++slice, cursor.advance(stages)) {
                wait_until_filled(cursor);
                multiply_slice<type, slice_steps>(sums, queries_at(cursor, slice), rows_at(cursor),
                                                  slice > 0);
                ptx::wgmma_wait<1>();
                if (slice > 0) release(previous);
                previous = cursor.stage;
            }
            wait_until_filled(cursor);
            multiply_slice<type, last_steps>(sums, queries_at(cursor, slices - 1), rows_at(cursor),
                                             slices > 1);
            tester.aim(number);
            const int last = cursor.stage;
            cursor.advance(stages);
            ptx::wgmma_wait<1>();
            if (slices > 1) release(previous);
            ptx::wgmma_wait<0>();
            ptx::pin_registers(sums);
            release(last);
            tester.test(sums);
        }
        if (layout.queries_stay && lane == 0) ptx::barrier_arrive(pipeline.queries_emptied());
        tester.end();
    }
    tester.finish();
}

template <OperandType type, int last_steps>
__global__ void __launch_bounds__(threads, 1)
    wgmma_kernel(const __grid_constant__ FilterWork work, const __grid_constant__ Schedule schedule,
                 const __grid_constant__ SharedLayout layout) {
    extern __shared__ std::byte buffers[];
    __shared__ Barriers barriers;
    const uint32_t aligned =
        (ptx::shared_address(buffers) + swizzle_alignment - 1) & ~(swizzle_alignment - 1);
    const Pipeline pipeline{work, schedule, layout, aligned, ptx::shared_address(&barriers)};

    if (threadIdx.x == 0) {
        constexpr int worker_warps = 4 * groups;
        for (int stage = 0; stage < layout.stages; ++stage) {
            ptx::barrier_init(pipeline.filled(stage), 1);
            ptx::barrier_init(pipeline.emptied(stage), worker_warps * cluster_blocks);
        }
        ptx::barrier_init(pipeline.queries_filled(), 1);
        ptx::barrier_init(pipeline.queries_emptied(), worker_warps);
        ptx::publish_barriers();
    }
    __syncthreads();
    ptx::sync_cluster();

    // The shuffle tells the compiler that a warp agrees on it.
    const int group = __shfl_sync(~0U, static_cast<int>(threadIdx.x / warpgroup_threads), 0);
    if (group == groups) {
        ptx::release_registers<loader_registers>();
        if (threadIdx.x % warpgroup_threads == 0) load(pipeline);
        __syncwarp();
        // A block must outlive its partner's arrivals at its barriers.
        ptx::sync_cluster();
    } else {
        ptx::claim_registers<worker_registers>();
        multiply_and_test<type, last_steps>(pipeline, group);
        ptx::sync_cluster();
    }
}

template <OperandType type>
auto kernel_for(int last_steps) {
    // A step too many multiplies padding, and saves compiling a fourth kernel.
    if (last_steps <= 2) return wgmma_kernel<type, 2>;
    return last_steps == 3 ? wgmma_kernel<type, 3> : wgmma_kernel<type, 4>;
}

}  // namespace

int wgmma_wave_queries(Launch launch) {
    return launch.multiprocessors / cluster_blocks * cluster_blocks * block_queries;
}

void filter_wgmma(Launch launch, const FilterWork& work) {
    const SharedLayout layout = make_layout(work.train.operand, launch.shared_bytes_per_block);
    const auto kernel = work.train.operand.type == OperandType::int8
                            ? kernel_for<OperandType::int8>(layout.last_steps)
                            : kernel_for<OperandType::float16>(layout.last_steps);
    const int clusters = launch.multiprocessors / cluster_blocks;
    Schedule schedule = make_schedule(work, block_queries * cluster_blocks, clusters, layout.queries_stay);
    if (work.seed_run > 0) schedule.parts = schedule.parts_abreast = 1;

    cudaLaunchAttribute cluster{};
    cluster.id = cudaLaunchAttributeClusterDimension;
    cluster.val.clusterDim = {cluster_blocks, 1, 1};
    cudaLaunchConfig_t config{};
    config.gridDim = std::min(clusters, schedule.items()) * cluster_blocks;
    config.blockDim = threads;
    config.dynamicSmemBytes = layout.bytes();
    config.stream = launch.stream;
    config.attrs = &cluster;
    config.numAttrs = 1;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, layout.bytes());
    cudaLaunchKernelEx(&config, kernel, work, schedule, layout);
}

}  // namespace knn::cuda
