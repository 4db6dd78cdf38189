#include "search/chunk_stream.hpp"

#include <algorithm>

#include "core/units.hpp"
#include "search/phase_timer.hpp"

namespace knn {
namespace {

/// Large enough that rounding an allocation up costs little, and small enough to pin between two chunks.
constexpr int64_t cache_block_bytes = 64 * mebibyte;
constexpr int64_t cache_read_ahead_chunks = 4;

}  // namespace

ChunkStream::ChunkStream(const RowSource& source, Backend& backend, const RankPlan& plan)
    : source_(source),
      plan_(plan),
      origin_(plan.cached ? plan.part.begin
                          : plan.part.begin % plan.sizes.chunk_rows - plan.sizes.chunk_rows) {
    const int64_t chunk_bytes = plan.sizes.chunk_rows * source.row_bytes();
    if (!plan.cached) {
        // While one read waits for its slowest thread, the other keeps the memory busy. A source with scratch
        // memory keeps what one read decoded for the next, so its reads must follow each other.
        if (plan.reader_threads >= 8 && source.scratch_bytes(plan.reader_threads) == 0) lanes_ = 2;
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

const std::byte* ChunkStream::read_into_ring(RowRange rows) {
    LazyBuffer<std::byte>& slot = buffers_[chunk_of(rows.begin) % plan_.ring_chunks];
    slot.allocate();
    source_.read(rows, slot.data(), plan_.reader_threads / lanes_);
    return slot.data();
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
    for (const Pending& pending : pending_) {
        if (pending.read.valid()) pending.read.wait();
    }
}

void ChunkStream::Run::read_ahead() {
    const int64_t depth = stream_.plan_.cached ? cache_read_ahead_chunks : stream_.plan_.ring_chunks;
    while (next_row_ < rows_.end && std::ssize(pending_) < depth) {
        std::optional<Worker>& reader = stream_.readers_.at(stream_.chunk_of(next_row_) % stream_.lanes_);
        if (!reader) reader.emplace();
        const RowRange rows{next_row_, std::min(stream_.rows_of(stream_.chunk_of(next_row_)).end, rows_.end)};
        next_row_ = rows.end;
        Pending& pending = pending_.emplace_back();
        pending.chunk = {{nullptr, rows.size(), stream_.source_.columns(), stream_.source_.type()},
                         rows.begin};
        pending.read = reader->submit([this, rows, &data = pending.chunk.rows.data] {
            if (abandoned_) return;
            data = stream_.plan_.cached ? stream_.read_into_cache(rows) : stream_.read_into_ring(rows);
        });
    }
}

std::optional<Chunk> ChunkStream::Run::next() {
    // The caller has let go of its last chunk, so the whole ring is free to fill.
    read_ahead();
    if (pending_.empty()) return std::nullopt;
    const PhaseTimer timer("read_wait");
    pending_.front().read.wait();
    Pending ready = std::move(pending_.front());
    pending_.pop_front();
    ready.read.get();
    return ready.chunk;
}

}  // namespace knn
