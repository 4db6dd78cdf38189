// Between a caller's arrays on the device and ours.

#include <algorithm>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {
namespace {

constexpr int threads = 256;

int blocks_for(int64_t items) {
    return static_cast<int>(std::clamp<int64_t>(divide_up(items, threads), 1, 16384));
}

__global__ void gather_strided_kernel(StridedRows rows, ElementType target, std::byte* out) {
    for (int64_t i = int64_t{blockIdx.x} * threads + threadIdx.x; i < rows.rows * rows.columns;
         i += int64_t{gridDim.x} * threads) {
        rows.copy_value(i / rows.columns, i % rows.columns, target, out + i * element_bytes(target));
    }
}

__global__ void split_kernel(Metric metric, const Neighbor* entries, int64_t count, double* distances,
                             int64_t* rows) {
    for (int64_t i = int64_t{blockIdx.x} * threads + threadIdx.x; i < count;
         i += int64_t{gridDim.x} * threads) {
        distances[i] = distance_of_key(metric, entries[i].key);
        rows[i] = stored_row(entries[i]);
    }
}

}  // namespace

void gather_strided(cudaStream_t stream, StridedRows rows, ElementType target, std::byte* out) {
    gather_strided_kernel<<<blocks_for(rows.rows * rows.columns), threads, 0, stream>>>(rows, target, out);
}

void split_entries(cudaStream_t stream, Metric metric, const Neighbor* entries, int64_t count,
                   double* distances, int64_t* rows) {
    split_kernel<<<blocks_for(count), threads, 0, stream>>>(metric, entries, count, distances, rows);
}

}  // namespace knn::cuda
