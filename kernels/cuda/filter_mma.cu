// The tensor-core filter for every GPU from Turing on. A block multiplies 256 queries with half a tile at a
// time, through a ring of slices that is as deep as the GPU's shared memory allows.

#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/schedule.cuh"

namespace knn::cuda {
namespace {

constexpr int threads = 256;
constexpr int warp_queries = 32;
constexpr int block_queries = threads / 32 * warp_queries;
constexpr int block_rows = tile_rows / 2;
constexpr int query_buffer_bytes = block_queries * slice_bytes;
constexpr int train_buffer_bytes = block_rows * slice_bytes;
constexpr int stage_bytes = query_buffer_bytes + train_buffer_bytes;
constexpr int max_stages = 3;
static_assert(query_multiple % block_queries == 0);

template <int rows>
__device__ void copy_slice(std::byte* to, Operand from, int first_row, int slice) {
#pragma unroll
    for (int panel = 0; panel < rows / panel_rows; ++panel) {
        const std::byte* source = from.panel(first_row / panel_rows + panel, slice) + threadIdx.x * 16;
#pragma unroll
        for (int byte = 0; byte < panel_bytes; byte += threads * 16) {
            ptx::copy_async(to + panel * panel_bytes + byte + threadIdx.x * 16, source + byte);
        }
    }
}

/// A place in the walk over tiles, their halves and their slices, and in the ring.
struct Cursor {
    int tile;
    int half = 0;
    int slice = 0;
    int stage = 0;

    [[nodiscard]] __device__ int first_position() const { return tile * tile_rows + half * block_rows; }

    __device__ void advance(const TileSet& tiles, int slices, int stages) {
        stage = stage + 1 < stages ? stage + 1 : 0;
        if (++slice < slices) return;
        slice = 0;
        half ^= 1;
        if (half == 0) tile = tiles.after(tile);
    }
};

template <OperandType type>
__device__ void multiply_step(int (&sums)[2][64], uint32_t queries, uint32_t rows, int step) {
    const int lane = threadIdx.x % 32;
    uint32_t a[2][4];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
        ptx::load_matrices(a[i], queries + 16 * i * slice_bytes +
                                     swizzled_offset(lane % 16, step * step_bytes + lane / 16 * 16));
    }
    const uint32_t first =
        rows + swizzled_offset(lane % 8 + lane / 16 * 8, step * step_bytes + lane / 8 % 2 * 16);
#pragma unroll
    for (int j = 0; j < block_rows / 16; ++j) {
        uint32_t b[4];
        ptx::load_matrices(b, first + 16 * j * slice_bytes);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            ptx::mma<type>(&sums[i][8 * j], a[i], b[0], b[1]);
            ptx::mma<type>(&sums[i][8 * j + 4], a[i], b[2], b[3]);
        }
    }
}

template <OperandType type>
__global__ void __launch_bounds__(threads, 1)
    mma_kernel(const __grid_constant__ FilterWork work, Schedule schedule, int stages) {
    extern __shared__ __align__(128) std::byte buffers[];
    const int slices = work.train.operand.slices();
    const int steps = work.train.operand.steps();
    const bool queries_stay = slices <= stages;
    const auto query_buffer = [&](const Cursor& at) {
        return buffers + (queries_stay ? at.slice : at.stage) * query_buffer_bytes;
    };
    const auto train_buffer = [&](const Cursor& at) {
        return buffers + stages * query_buffer_bytes + at.stage * train_buffer_bytes;
    };

    const int first_member = schedule.block(blockIdx.x) * block_queries;
    const TileSet tiles = work.tiles.part(schedule.parts, schedule.part(blockIdx.x));
    const int total_slices = tiles.count * 2 * slices;
    Cursor loading{tiles[0]};
    Cursor using_now = loading;
    int loaded = 0;
    const auto load_next = [&] {
        if (loaded < (queries_stay ? slices : total_slices)) {
            copy_slice<block_queries>(query_buffer(loading), work.query_operand,
                                      work.set.first + first_member, loading.slice);
        }
        if (loaded < total_slices) {
            copy_slice<block_rows>(train_buffer(loading), work.train.operand, loading.first_position(),
                                   loading.slice);
        }
        ptx::commit_copies();
        loading.advance(work.tiles, slices, stages);
        ++loaded;
    };
    for (int stage = 0; stage + 1 < stages; ++stage) load_next();

    const int warp_member = static_cast<int>(threadIdx.x / 32) * warp_queries;
    Watch<type> watches[2][2];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
        watches[i / 2][i % 2] = watch<type>(
            work.set, first_member + warp_member + 8 * i + static_cast<int>(threadIdx.x % 32 / 4));
    }

    for (int half = 0; half < 2 * tiles.count; ++half) {
        const int first_position = using_now.first_position();
        const TileCut tile = TileCut::of(work.train, using_now.tile);
        int sums[2][64] = {};
        for (int slice = 0; slice < slices; ++slice, using_now.advance(work.tiles, slices, stages)) {
            if (stages == 1) {
                __syncthreads();
                load_next();
            }
            stages == max_stages ? ptx::wait_for_copies<max_stages - 2>() : ptx::wait_for_copies<0>();
            __syncthreads();  // this stage has arrived, and everyone has left the one before
            if (stages > 1) load_next();

            const uint32_t queries = ptx::shared_address(query_buffer(using_now)) + warp_member * slice_bytes;
            const uint32_t rows = ptx::shared_address(train_buffer(using_now));
            const int steps_left = steps - slice * slice_steps;
            if (steps_left >= slice_steps) {
#pragma unroll
                for (int step = 0; step < slice_steps; ++step) multiply_step<type>(sums, queries, rows, step);
            } else {
#pragma unroll 1
                for (int step = 0; step < steps_left; ++step) multiply_step<type>(sums, queries, rows, step);
            }
        }
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            for (Watch<type>& watched : watches[i]) watched.aim(watched.terms(work.queries), tile);
            find_groups(sums[i], watches[i], [&](unsigned found) {
                for (; found != 0; found &= found - 1) {
                    const auto hits = Hits<type>::of(sums[i], watches[i], __ffs(static_cast<int>(found)) - 1,
                                                     first_position);
                    const auto claim = hits.claim(work.queries, work.train, tile.spares != Spares::none);
                    if (hits.place(work.queries, claim)) continue;
                    for (Watch<type>& watched : watches[i]) watched.drop_if_full(work.queries);
                }
                __syncwarp();
            });
        }
    }
}

}  // namespace

int mma_stages(Launch launch) {
    return std::min({max_stages, launch.most_mma_stages, launch.shared_bytes_per_block / stage_bytes});
}

void filter_mma(Launch launch, const FilterWork& work) {
    const int stages = mma_stages(launch);
    const Operand operand = work.train.operand;
    const Schedule schedule =
        make_schedule(work, block_queries, launch.multiprocessors, operand.slices() <= stages);
    const auto kernel =
        operand.type == OperandType::int8 ? mma_kernel<OperandType::int8> : mma_kernel<OperandType::float16>;
    cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, stages * stage_bytes);
    kernel<<<schedule.items(), threads, stages * stage_bytes, launch.stream>>>(work, schedule, stages);
}

}  // namespace knn::cuda
