#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "core/row_source.hpp"
#include "index/holding.hpp"
#include "index/lazy_buffer.hpp"
#include "index/worker.hpp"
#include "scan/backend.hpp"

namespace knn {

/// Reads a rank's part ahead of its scans, into a ring of buffers or, if the plan caches the part, into
/// memory that keeps it; or hands them out where they lie. Chunks lie on a grid that starts where the part
/// does, and a run clips those at its ends.
class ChunkStream {
public:
    ChunkStream(const RowSource& source, Backend& backend, const Holding& plan);

    /// Reads rows of another source, on the stream's threads where it has several. It may overlap a run.
    void read_other(const RowSource& source, RowRange rows, std::byte* out);

    /// Some of the part's rows or, unless the part is cached, any others. A stream serves one run at a time,
    /// and must outlive it.
    class Run final : public ChunkRun {
    public:
        Run(ChunkStream& stream, RowRange rows) : stream_(stream), rows_(rows), next_row_(rows.begin) {}
        /// Waits for the reads in progress, and starts no other.
        ~Run() override;

        [[nodiscard]] RowRange rows() const override { return rows_; }
        void skip(int64_t rows) override { next_row_ += rows; }
        std::optional<Chunk> next() override;

    private:
        struct Pending {
            Chunk chunk;
            Tasks pieces;
        };

        /// The next rows that lie in one chunk, as yet without their address.
        Chunk take_chunk();
        void read_ahead();
        void submit(Pending& pending);

        ChunkStream& stream_;
        RowRange rows_;
        int64_t next_row_;
        /// Readers fill these in place, which a deque allows.
        std::deque<Pending> pending_;
        std::atomic<bool> abandoned_ = false;
    };

private:
    [[nodiscard]] int64_t chunk_of(int64_t row) const;
    [[nodiscard]] RowRange rows_of(int64_t chunk) const;
    [[nodiscard]] int64_t pieces_of(int64_t rows, int64_t row_bytes) const;

    // On a reader's thread. `rows` and `piece` lie within one chunk. They return where `rows` begin.
    std::byte* ring_slot(int64_t chunk);
    const std::byte* read_into_ring(RowRange rows, RowRange piece);
    const std::byte* read_into_cache(RowRange rows);

    const RowSource& source_;
    Holding plan_;
    /// Where chunk 0 starts: no row of any run lies before it.
    int64_t origin_;
    /// The ring's chunks, or the cache in blocks of block_chunks_.
    std::vector<LazyBuffer<std::byte>> buffers_;
    int64_t block_chunks_ = 1;
    std::vector<bool> is_cached_;
    /// One for each buffer of the ring.
    std::deque<std::mutex> allocating_;
    /// Several readers take pieces of the ring's chunks, each on its own. Last, so that it ends before
    /// anything that it uses.
    LazyWorker readers_;
};

}  // namespace knn
