#pragma once

// The kernels behind scan/filter/device.hpp, which says what each does. A function enqueues its kernels
// and returns; the caller checks cudaGetLastError().

#include <cuda_runtime_api.h>

#include <span>

#include "core/strided.hpp"
#include "kernels/cuda/layout.hpp"

namespace knn::cuda {

/// Where kernels run.
struct Launch {
    cudaStream_t stream = nullptr;
    int multiprocessors = 0;
    int shared_bytes_per_block = 0;
};

/// The architectures compiled in, as in __CUDA_ARCH__.
std::span<const int> compiled_architectures();

/// The architecture whose source the current device would run, as in __CUDA_ARCH__. Makes a context.
cudaError_t query_running_architecture(int& architecture);

// The arrays of a library's caller; scan/device_arrays.hpp says what these do.

void gather_strided(cudaStream_t stream, StridedRows rows, ElementType target, std::byte* out);
void split_entries(cudaStream_t stream, Metric metric, const Neighbor* entries, int64_t count,
                   double* distances, int64_t* rows);

// Preparation

/// Each array has one entry for each row that is prepared at once.
struct PrepareScratch {
    float* peaks = nullptr;
    float* lengths = nullptr;
    float* sorted_lengths = nullptr;
    int* unsorted_slots = nullptr;
    std::byte* sort_space = nullptr;
    size_t sort_bytes = 0;
};

cudaError_t query_sort_bytes(int rows, size_t& bytes);

/// A row's scale is at least `min_scale`, so that whole numbers can be kept as they are.
/// An operand with no data asks only for what the exact scan needs.
cudaError_t prepare_train(Launch launch, Space space, Train train, int first_slot, int rows, float min_scale,
                          PrepareScratch scratch, Tally* tally);

/// The set has no `ids`, and begins at a multiple of query_multiple.
void prepare_queries(Launch launch, Space space, Queries queries, Operand operand, QuerySet set,
                     float min_scale, Tally* tally);

/// Fills Train::groups for these positions, from those by slot.
void place_groups(Launch launch, Train train, const int32_t* by_slot, int first, int count);

/// Copies the operand rows of a set next to each other.
void gather_queries(Launch launch, Operand all, QuerySet set, Operand gathered);

// Filters

struct FilterWork {
    /// Row `set.first + i` is the operand of set[i]. `set.first` is a multiple of query_multiple.
    Operand query_operand;
    QuerySet set;
    Queries queries;
    Train train;
    TileSet tiles;
};

/// Queries that keep every multiprocessor busy once.
int wgmma_wave_queries(Launch launch);
void filter_wgmma(Launch launch, const FilterWork& work);
void filter_mma(Launch launch, const FilterWork& work);
void filter_float32(Launch launch, Certificate certificate, const FilterWork& work);

// Selection

void reset_lists(Launch launch, Space space, Queries queries, QuerySet set, bool has_limits);

void settle(Launch launch, Space space, Queries queries, QuerySet set, Train train, int* overflowed,
            Tally* tally);

void rerank(Launch launch, Space space, Queries queries, QuerySet set, Train train, int min_count,
            Tally* tally);

void exact_scan(Launch launch, Space space, Queries queries, QuerySet set, Train train, TileSet tiles,
                Tally* tally);

/// How many of a query's candidates are sorted at once, when there are many.
inline constexpr int merge_piece = 2048;

void merge_candidates(Launch launch, Space space, Queries queries, QuerySet set, int64_t row_offset,
                      int min_count, int begin, int end);

/// Moves candidates to `pairs`, as far as there is room. A pair's index is its slot.
void collect_candidates(Launch launch, Queries queries, QuerySet set, Pair* pairs, int64_t room,
                        Tally* tally);

}  // namespace knn::cuda
