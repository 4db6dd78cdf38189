#pragma once

#include <algorithm>

#include "core/units.hpp"
#include "scan/backend.hpp"

namespace knn {

/// How one process holds the training rows that it scans.
struct Holding {
    /// It may be empty.
    RowRange part;
    Sizes sizes;
    /// The part stays in host memory once it has been read.
    bool cached = false;
    /// Buffers in the read-ahead ring. 0 if the part is cached.
    int64_t ring_chunks = 0;
    /// Training rows given to Backend::configure().
    int64_t sample_rows = 0;
    /// Fewer than the process has where a source's scratch memory would crowd out the search.
    int reader_threads = 1;
    /// The back end takes the rows from RowSource::view(), so there is neither ring nor cache.
    bool in_place = false;
};

inline constexpr int64_t most_ring_chunks = 4;

/// Holding::sample_rows, for a part of so many rows.
constexpr int64_t sample_rows_within(int64_t bytes, int64_t row_bytes, int64_t rows) {
    return std::min({rows, int64_t{256}, 1 + std::min(bytes, 2 * mebibyte) / row_bytes});
}

}  // namespace knn
