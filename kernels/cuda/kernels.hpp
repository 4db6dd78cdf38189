#pragma once

// The kernels behind scan/filter/device.hpp, which says what each does. A function enqueues its kernels
// and returns; the caller checks cudaGetLastError().

#include <cuda_runtime_api.h>

#include <climits>
#include <span>

#include "core/strided.hpp"
#include "kernels/cuda/layout.hpp"

namespace knn::cuda {

/// Where kernels run.
struct Launch {
    cudaStream_t stream = nullptr;
    int multiprocessors = 0;
    int shared_bytes_per_block = 0;
    /// Lowered by tests, to take the rings of GPUs with less shared memory.
    int most_mma_stages = INT_MAX;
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

/// Prepares the slots from 0 on again, which must be the last that prepare_train() took: now in bands of
/// falling `thresholds`, and by length only within a band.
cudaError_t prepare_in_bands(Launch launch, Space space, Train train, int rows, int band_rows,
                             const float* thresholds, float min_scale, PrepareScratch scratch);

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
    /// For filter_wgmma(), on queries without candidates. If it is not 0, nothing is tested. Each run of so
    /// many tiles is dealt into seeds_per_run hands, and each hand's best score becomes a candidate, ascribed
    /// to its tile's longest row. These are good only for a guess.
    int seed_run = 0;
};

using device::seeds_per_run;

/// Queries that keep every multiprocessor busy once.
int wgmma_wave_queries(Launch launch);
void filter_wgmma(Launch launch, const FilterWork& work);
/// The depth of its ring: 1 on Turing, 2 where a block gets 99 KiB, and 3 on the others.
int mma_stages(Launch launch);
void filter_mma(Launch launch, const FilterWork& work);
void filter_float32(Launch launch, Certificate certificate, const FilterWork& work);

// Selection

void reset_lists(Launch launch, Space space, Queries queries, QuerySet set, bool has_limits);

struct Settling {
    /// A threshold drops to the candidate of this rank.
    int64_t rank = 1;
    /// Each counts as lying this share of the way from its upper bound to its lower one.
    float optimism = 0;
    /// Null, or the roster for queries whose candidates overflowed.
    int* overflowed = nullptr;
    /// Such queries are set aside.
    bool sets_aside = false;
    /// The new candidates have their slots and bounds already.
    bool are_bounded = false;
};

void settle(Launch launch, Space space, Queries queries, QuerySet set, Train train, Settling how,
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

// Shortcuts; scan/filter/shortcuts.hpp says what these do.

void find_missed(Launch launch, Space space, Queries queries, int count, int* missed, Tally* tally);
/// `lists` may be in the host's memory.
void send_lists(Launch launch, Space space, Queries queries, QuerySet set, Neighbor* lists);
void keep_only_thresholds(Launch launch, Queries queries, int count, int most_candidates, Tally* tally);

/// The local centres follow `space.centre`. One is a query's home if the squared distance to it is below
/// `share` times that to the frame's own.
void find_homes(Launch launch, Space space, Queries queries, int count, int local_centres, double share,
                uint8_t* homes);
void call_home(Launch launch, Space space, Queries queries, int count, const uint8_t* homes, uint64_t centres,
               int* called, Tally* tally);

/// Some positions of a self-join's rows as a batch of their own, of which a filter uses only what is set
/// here.
struct Band {
    Queries queries;
    int first = 0;
    int count = 0;
};

/// Before a filter: empties the band's candidates, and takes its cuts from the thresholds of `all`.
void aim_band(Launch launch, Space space, Band band, Queries all, Train train);
/// After it: makes each hit a candidate of its query and, if its row is in a later band, of that row too.
void offer_hits(Launch launch, Space space, Band band, Queries all, Train train, Tally* tally);

}  // namespace knn::cuda
