#pragma once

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
};

}  // namespace knn
