// The filter without tensor cores: direct differences, the dot product for inner product, or bit counts.
// A block takes 128 queries and half a tile, and a thread 8 × 8 of their pairs.

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {
namespace {

constexpr int side = 16;
constexpr int threads = side * side;
constexpr int per_thread = 8;
constexpr int block_rows = side * per_thread;
static_assert(query_multiple % block_rows == 0 && tile_rows == 2 * block_rows);

/// Under hamming the floats only carry bits: 32 of a row, or a count.
template <Metric metric>
__device__ float add_column(float sum, float query, float train) {
    if constexpr (metric == Metric::hamming)
        return __int_as_float(__float_as_int(sum) + __popc(__float_as_uint(query) ^ __float_as_uint(train)));
    if constexpr (metric == Metric::inner_product) return fmaf(query, train, sum);
    const float difference = query - train;
    if constexpr (metric == Metric::manhattan) return sum + fabsf(difference);
    if constexpr (metric == Metric::chebyshev) return fmaxf(sum, fabsf(difference));
    return fmaf(difference, difference, sum);
}

__device__ void copy_slice(float4* to, Operand from, int first_row, int slice) {
    constexpr int panel_pieces = panel_bytes / sizeof(float4);
#pragma unroll
    for (int panel = 0; panel < block_rows / panel_rows; ++panel) {
        const auto* source =
            reinterpret_cast<const float4*>(from.panel(first_row / panel_rows + panel, slice));
#pragma unroll
        for (int i = 0; i < panel_pieces; i += threads)
            to[panel * panel_pieces + i + threadIdx.x] = source[i + threadIdx.x];
    }
}

template <Metric metric>
__global__ void __launch_bounds__(threads, 2)
    float32_kernel(const __grid_constant__ FilterWork work, int query_blocks) {
    constexpr int piece_bytes = sizeof(float4);
    constexpr int slice_pieces = slice_bytes / piece_bytes;
    __shared__ float4 query_slice[block_rows * slice_pieces];
    __shared__ float4 train_slice[block_rows * slice_pieces];

    const int first_member = static_cast<int>(blockIdx.x % query_blocks) * block_rows;
    const int half = static_cast<int>(blockIdx.x / query_blocks);
    const int tile = work.tiles[half / 2];
    const int first_position = tile * tile_rows + half % 2 * block_rows;
    const int own_query = threadIdx.x / side;
    const int own_row = threadIdx.x % side;

    float sums[per_thread][per_thread] = {};
    const int pieces =
        (work.train.operand.columns * operand_element_bytes(work.train.operand.type) + piece_bytes - 1) /
        piece_bytes;
    for (int slice = 0; slice * slice_pieces < pieces; ++slice) {
        __syncthreads();
        copy_slice(query_slice, work.query_operand, work.set.first + first_member, slice);
        copy_slice(train_slice, work.train.operand, first_position, slice);
        __syncthreads();
        for (int piece = 0; piece < min(slice_pieces, pieces - slice * slice_pieces); ++piece) {
            const float4* queries =
                query_slice + swizzled_offset(own_query, piece * piece_bytes) / piece_bytes;
            const float4* rows = train_slice + swizzled_offset(own_row, piece * piece_bytes) / piece_bytes;
            float4 x[per_thread];
#pragma unroll
            for (int j = 0; j < per_thread; ++j) x[j] = rows[j * side * slice_pieces];
#pragma unroll
            for (int i = 0; i < per_thread; ++i) {
                const float4 q = queries[i * side * slice_pieces];
#pragma unroll
                for (int j = 0; j < per_thread; ++j) {
                    float& sum = sums[i][j];
                    sum = add_column<metric>(add_column<metric>(sum, q.x, x[j].x), q.y, x[j].y);
                    sum = add_column<metric>(add_column<metric>(sum, q.z, x[j].z), q.w, x[j].w);
                }
            }
        }
    }

    const Queries& queries = work.queries;
    const CutTerms tile_terms = work.train.tile_terms[tile];
#pragma unroll
    for (int i = 0; i < per_thread; ++i) {
        const int member = first_member + own_query + i * side;
        if (member >= work.set.count) break;
        const int query = work.set[member];
        const float cut_value = cut(queries.terms[query], tile_terms);
#pragma unroll
        for (int j = 0; j < per_thread; ++j) {
            const float sum =
                metric == Metric::hamming ? __int2float_rn(__float_as_int(sums[i][j])) : sums[i][j];
            const float score = metric == Metric::inner_product ? sum : -sum;
            const int position = first_position + own_row + j * side;
            // Padding lies at the centre, which in many columns is nearer than any neighbour.
            if (score < cut_value || work.train.slots[position] < 0 || work.train.is_spare(position))
                continue;
            const int index = atomicAdd(&queries.counts[query], 1);
            if (index >= queries.capacity) break;
            queries.places[queries.first_candidate(query) + index] = position;
            queries.values[queries.first_candidate(query) + index].accumulator = score;
        }
    }
}

}  // namespace

void filter_float32(Launch launch, Certificate certificate, const FilterWork& work) {
    auto kernel = float32_kernel<Metric::sqeuclidean>;
    if (certificate.metric == Metric::inner_product) kernel = float32_kernel<Metric::inner_product>;
    if (certificate.metric == Metric::manhattan) kernel = float32_kernel<Metric::manhattan>;
    if (certificate.metric == Metric::chebyshev) kernel = float32_kernel<Metric::chebyshev>;
    if (certificate.metric == Metric::hamming) kernel = float32_kernel<Metric::hamming>;
    const auto query_blocks = static_cast<int>(divide_up(work.set.count, block_rows));
    kernel<<<query_blocks * 2 * work.tiles.count, threads, 0, launch.stream>>>(work, query_blocks);
}

}  // namespace knn::cuda
