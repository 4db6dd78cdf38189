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

    /// As in ChunkStream.
    void read_other(const RowSource& source, RowRange rows, std::byte* out) {
        stream_.read_other(source, rows, out);
    }

    /// As Backend::scan(), but it keeps to the question's radius, and an invalid row becomes an InputError
    /// that says where it lies. The batch comes from `queries`. If it `is_the_run` too, no row is read again.
    ScanOutcome scan(const Question& question, ScanRequest request, RowRange rows, const RowSource& queries,
                     bool is_the_run = false);

    /// The same, for a caller that cannot use part of the rows: it starts again where a back end ends short,
    /// unless ScanRequest::progress urges an end. The outcome has the counts and times of all attempts.
    ScanOutcome scan_whole(const Question& question, ScanRequest request, RowRange rows,
                           const RowSource& queries, bool is_the_run);

private:
    const RowSource& train_;
    Backend& backend_;
    Holding holding_;
    ChunkStream stream_;
};

}  // namespace knn
