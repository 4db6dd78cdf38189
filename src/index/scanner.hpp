#pragma once

#include <vector>

#include "index/chunk_stream.hpp"

namespace knn {

/// `rows` rows from all over `part`, for choices that affect only the speed. They come in a few blocks, since
/// each read may cost a seek, or inflating a storage chunk.
std::vector<std::byte> read_sample(const RowSource& source, RowRange part, int64_t rows, int threads);

/// A back end, fed with the training rows that one process holds. A search of files and an Index both run on
/// it.
class Scanner {
public:
    /// The source and the back end must outlive it.
    Scanner(const RowSource& train, Backend& backend, const Holding& holding)
        : train_(train), backend_(backend), holding_(holding), stream_(train, backend, holding) {}

    /// Samples the rows, and begins a search on the back end.
    void configure(const Shape& shape);

    /// As Backend::scan(), but it keeps to the question's radius, and an invalid row becomes an InputError
    /// that says where it lies. The batch comes from `queries`. If it `is_the_run` too, no row is read again.
    ScanOutcome scan(const Question& question, ScanRequest request, RowRange rows, const RowSource& queries,
                     bool is_the_run = false);

private:
    const RowSource& train_;
    Backend& backend_;
    Holding holding_;
    ChunkStream stream_;
};

}  // namespace knn
