#pragma once

// The units of work that the host and a device's kernels both speak of.

#include <cstdint>

#include "core/host_device.hpp"

namespace knn::device {

/// Training rows are prepared and filtered in whole tiles.
inline constexpr int tile_rows = 256;
/// Queries are prepared and filtered in groups that begin at a multiple of this.
inline constexpr int query_multiple = 256;

/// A self-join orders its rows into at most so many bands.
inline constexpr int most_bands = 100;

/// See Shortcuts::seed().
inline constexpr int seeds_per_run = 4;

/// Visits [first, first + count) of an order that strides through `span_tiles` tiles. The stride is coprime
/// to their number and near its golden section, so that any stretch of the order samples the whole span.
struct TileSet {
    int span_first = 0;
    int span_tiles = 1;
    int stride = 1;
    int first = 0;
    int count = 0;

    [[nodiscard]] KNN_HOST_DEVICE int operator[](int i) const {
        return span_first + static_cast<int>(int64_t{first + i} * stride % span_tiles);
    }
    /// The tile that follows `tile`, without a division.
    [[nodiscard]] KNN_HOST_DEVICE int after(int tile) const {
        return tile + stride - (tile + stride >= span_first + span_tiles ? span_tiles : 0);
    }
    [[nodiscard]] KNN_HOST_DEVICE TileSet slice(int begin, int size) const {
        return {span_first, span_tiles, stride, first + begin, size};
    }
    /// One of `parts` stretches of nearly equal size.
    [[nodiscard]] KNN_HOST_DEVICE TileSet part(int parts, int index) const {
        const int size = count / parts;
        const int longer = count % parts;
        return slice(size * index + (index < longer ? index : longer), size + (index < longer ? 1 : 0));
    }
};

/// What settling tells the host about a stage.
struct StageTally {
    unsigned long long hits = 0;  ///< new candidates; an overflow counts as a full list
    int most_hits = 0;            ///< of any one query
    int overflows = 0;
    int most_kept = 0;  ///< candidates left in any one list
};

inline constexpr long long no_invalid_row = INT64_MAX;

/// What kernels tell the host. The types are those of atomic functions.
struct Tally {
    StageTally stage;
    unsigned long long reranked_pairs = 0;
    long long first_invalid_query = no_invalid_row;
    long long first_invalid_train_row = no_invalid_row;
    /// The candidates that the last collection found, whether or not it had room for them.
    unsigned long long collected = 0;
};

}  // namespace knn::device
