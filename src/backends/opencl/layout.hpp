#pragma once

// What every kernel receives. kernels/opencl/layout.cl mirrors it, and describes the fields.

#include <climits>
#include <cstdint>

namespace knn::opencl {

struct Parameters {
    int64_t row_offset = 0;
    int64_t first_own_row = -1;
    double frame_scale = 1;
    int metric = 0;
    int score = 0;
    float error = 0;
    int columns = 0;
    int operand_columns = 0;
    int train_type = 0;
    int query_type = 0;
    int k = 0;
    int capacity = 0;
    int has_limits = 0;

    int roster = -1;
    int next_roster = 0;
    int first = 0;
    int count = 0;

    int span_first = 0;
    int span_tiles = 1;
    int stride = 1;
    int first_tile = 0;

    int min_count = 0;
    int begin = 0;
    int end = 0;
    int grouping = 0;

    int useful_copies = INT_MAX;
    int first_mirrored = INT_MAX;
    int sets_aside = 0;
    int shares_scale = 0;
};

struct KernelTally {
    uint32_t hits_low = 0;
    uint32_t hits_high = 0;
    int most_hits = 0;
    int overflows = 0;
    int most_kept = 0;
    int first_invalid_query = INT_MAX;
    int first_invalid_slot = INT_MAX;
    uint32_t reranked_low = 0;
    uint32_t reranked_high = 0;
};

/// In the order of the kernels' arguments. Those from `centre` on are for devices with float64.
enum class Buffer {
    tally,
    train_operand,
    train_rounded,
    train_terms,
    query_operand,
    query_rounded,
    thresholds,
    query_terms,
    counts,
    settled_counts,
    places,
    values,
    rosters,
    train_groups,
    query_groups,
    centre,
    train_rows,
    train_copies,
    train_factors,
    query_rows,
    query_factors,
    key_maps,
    limits,
    lists,
};
inline constexpr int buffer_count = static_cast<int>(Buffer::lists) + 1;

/// Those from `prepare_train` on are for devices with float64.
enum class Kernel {
    filter_products,
    filter_squares,
    filter_magnitudes,
    filter_largest,
    filter_bits,
    settle,
    prepare_train,
    prepare_queries,
    reset_lists,
    rerank,
    exact_scan,
    merge,
    keep_only_thresholds,
    find_missed,
};

}  // namespace knn::opencl
