#include "index/chunk_stream.hpp"

#include <algorithm>

#include "core/units.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

/// Large enough that rounding an allocation up costs little, and small enough to pin between two chunks.
constexpr int64_t cache_block_bytes = 64 * mebibyte;
constexpr int64_t cache_read_ahead_chunks = 4;
constexpr int64_t least_piece_bytes = 256 * kibibyte;

int reader_count(const RowSource& source, const Holding& plan) {
    // A source's own threads wait for the slowest of them after every chunk, and independent readers do not.
    // But a source with scratch memory keeps what one read decoded for the next, so it gets whole chunks.
    if (plan.in_place || plan.cached || source.scratch_bytes(plan.reader_threads) > 0) return 1;
    // With a device, one core feeds it and one directs it, and a reader beside either would hold up its
    // chunk.
    const bool spare_two = plan.sizes.device_rows > 0 && plan.reader_threads >= 8;
    return plan.reader_threads - (spare_two ? 2 : 0);
}

}  // namespace

ChunkStream::ChunkStream(const RowSource& source, Backend& backend, const Holding& plan)
    : source_(source),
      plan_(plan),
      origin_(plan.cached ? plan.part.begin
                          : plan.part.begin % plan.sizes.chunk_rows - plan.sizes.chunk_rows),
      readers_(reader_count(source, plan)) {
    const int64_t chunk_bytes = plan.sizes.chunk_rows * source.row_bytes();
    if (plan.in_place) return;
    if (!plan.cached) {
        allocating_.resize(plan.ring_chunks);
        for (int64_t slot = 0; slot < plan.ring_chunks; ++slot) buffers_.emplace_back(backend, chunk_bytes);
        return;
    }
    block_chunks_ = divide_up(cache_block_bytes, chunk_bytes);
    const int64_t block_bytes = block_chunks_ * chunk_bytes;
    for (int64_t left = plan.part.size() * source.row_bytes(); left > 0; left -= block_bytes) {
        buffers_.emplace_back(backend, std::min(left, block_bytes));
    }
    is_cached_.resize(divide_up(plan.part.size(), plan.sizes.chunk_rows));
}

int64_t ChunkStream::chunk_of(int64_t row) const {
    return (row - origin_) / plan_.sizes.chunk_rows;
}

RowRange ChunkStream::rows_of(int64_t chunk) const {
    const int64_t begin = origin_ + chunk * plan_.sizes.chunk_rows;
    const int64_t end = begin + plan_.sizes.chunk_rows;
    return {begin, plan_.cached ? std::min(end, plan_.part.end) : end};
}

int64_t ChunkStream::pieces_of(int64_t rows, int64_t row_bytes) const {
    return std::min({int64_t{readers_.threads()}, rows, divide_up(rows * row_bytes, least_piece_bytes)});
}

void ChunkStream::read_other(const RowSource& source, RowRange rows, std::byte* out) {
    if (readers_.threads() == 1 || source.scratch_bytes(plan_.reader_threads) > 0)
        return source.read(rows, out, plan_.reader_threads);
    readers_.share(rows, pieces_of(rows.size(), source.row_bytes()), [&](RowRange piece) {
        source.read(piece, out + (piece.begin - rows.begin) * source.row_bytes(), 1);
    });
}

std::byte* ChunkStream::ring_slot(int64_t chunk) {
    const std::scoped_lock lock(allocating_[chunk % plan_.ring_chunks]);
    LazyBuffer<std::byte>& slot = buffers_[chunk % plan_.ring_chunks];
    slot.allocate();
    return slot.data();
}

const std::byte* ChunkStream::read_into_ring(RowRange rows, RowRange piece) {
    std::byte* slot = ring_slot(chunk_of(rows.begin));
    source_.read(piece, slot + (piece.begin - rows.begin) * source_.row_bytes(),
                 plan_.reader_threads / readers_.threads());
    return slot;
}

const std::byte* ChunkStream::read_into_cache(RowRange rows) {
    const int64_t chunk = chunk_of(rows.begin);
    LazyBuffer<std::byte>& block = buffers_[chunk / block_chunks_];
    block.allocate();
    const int64_t block_begin = rows_of(chunk - chunk % block_chunks_).begin;
    const auto address = [&](int64_t row) {
        return block.data() + (row - block_begin) * source_.row_bytes();
    };
    if (!is_cached_[chunk]) {
        const RowRange whole = rows_of(chunk);
        source_.read(whole, address(whole.begin), plan_.reader_threads);
        is_cached_[chunk] = true;
    }
    return address(rows.begin);
}

ChunkStream::Run::~Run() {
    abandoned_ = true;
    pending_.clear();
}

Chunk ChunkStream::Run::take_chunk() {
    const int64_t rows = std::min(stream_.rows_of(stream_.chunk_of(next_row_)).end, rows_.end) - next_row_;
    next_row_ += rows;
    return {{nullptr, rows, stream_.source_.columns(), stream_.source_.type()},
            next_row_ - rows,
            stream_.plan_.cached || stream_.plan_.in_place};
}

void ChunkStream::Run::read_ahead() {
    const int64_t depth = stream_.plan_.cached ? cache_read_ahead_chunks : stream_.plan_.ring_chunks;
    const size_t submitted = pending_.size();
    while (next_row_ < rows_.end && std::ssize(pending_) < depth) {
        const int64_t chunk = stream_.chunk_of(next_row_);
        Pending& pending = pending_.emplace_back();
        pending.chunk = take_chunk();
        // Pinning is slow, so the ring's buffers are made side by side, ahead of all the reading.
        if (submitted == 0 && stream_.readers_.threads() > 1)
            pending.pieces.start(stream_.readers_.get(), [this, chunk] { stream_.ring_slot(chunk); });
    }
    for (size_t i = submitted; i < pending_.size(); ++i) submit(pending_[i]);
}

void ChunkStream::Run::submit(Pending& pending) {
    Chunk& chunk = pending.chunk;
    const RowRange rows{chunk.first_row, chunk.first_row + chunk.rows.rows};
    const int64_t pieces = stream_.pieces_of(rows.size(), chunk.rows.row_bytes());
    for (int64_t i = 0; i < pieces; ++i) {
        pending.pieces.start(stream_.readers_.get(), [this, rows, pieces, i, &chunk] {
            if (abandoned_) return;
            const std::byte* data = stream_.plan_.cached
                                        ? stream_.read_into_cache(rows)
                                        : stream_.read_into_ring(rows, even_part(rows, pieces, i));
            if (i == 0) chunk.rows.data = data;
        });
    }
}

std::optional<Chunk> ChunkStream::Run::next() {
    if (stream_.plan_.in_place) {
        if (next_row_ == rows_.end) return std::nullopt;
        Chunk chunk = take_chunk();
        chunk.rows.data = stream_.source_.view() + chunk.first_row * chunk.rows.row_bytes();
        return chunk;
    }
    // The caller has let go of its last chunk, so the whole ring is free to fill.
    read_ahead();
    if (pending_.empty()) return std::nullopt;
    const PhaseTimer timer("read_wait");
    pending_.front().pieces.finish();
    const Chunk ready = pending_.front().chunk;
    pending_.pop_front();
    return ready;
}

}  // namespace knn
