#include "storage/checkpoint/digest.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"
#include "storage/checkpoint/digest_bytes.hpp"
#include "storage/shard/box.hpp"

namespace knn {
namespace {

constexpr int64_t least_block_bytes = 4 * mebibyte;
constexpr int64_t most_blocks = 1 << 18;
constexpr int64_t slice_bytes = 512 * kibibyte;

int64_t never_zero(uint64_t sum) {
    return sum == 0 ? 1 : static_cast<int64_t>(sum);
}

}  // namespace

DigestedSource::DigestedSource(const RowSource& source, RowRange used)
    : source_(source),
      used_(used),
      block_rows_(std::max(divide_up(least_block_bytes, row_bytes()), divide_up(used.size(), most_blocks))),
      reads_in_slices_(source.scratch_bytes(1) == 0),
      sums_(divide_up(used.size(), block_rows_)) {}

void DigestedSource::read(RowRange range, std::byte* out, int threads) const {
    const std::vector<RowRange> fresh = claim(intersection(range, used_));
    if (fresh.empty()) return source_.read(range, out, threads);
    const int64_t slice_rows =
        reads_in_slices_ && threads == 1 ? divide_up(slice_bytes, row_bytes()) : range.size();
    for (int64_t begin = range.begin; begin < range.end; begin += slice_rows) {
        const RowRange slice{begin, std::min(begin + slice_rows, range.end)};
        source_.read(slice, out + (begin - range.begin) * row_bytes(), threads);
        for (const RowRange& stretch : fresh) {
            const RowRange rows = intersection(stretch, slice);
            if (!rows.empty()) add(rows, out + (rows.begin - range.begin) * row_bytes(), threads);
        }
    }
}

std::vector<RowRange> DigestedSource::claim(RowRange range) const {
    std::vector<RowRange> fresh;
    if (range.empty()) return fresh;
    const std::scoped_lock lock(mutex_);
    auto stretch = seen_.upper_bound(range.begin);
    if (stretch != seen_.begin() && std::prev(stretch)->second >= range.begin) --stretch;
    RowRange joined = range;
    int64_t next = range.begin;
    for (; stretch != seen_.end() && stretch->first <= range.end; stretch = seen_.erase(stretch)) {
        if (stretch->first > next) fresh.push_back({next, stretch->first});
        next = std::max(next, stretch->second);
        joined = {std::min(joined.begin, stretch->first), std::max(joined.end, stretch->second)};
    }
    if (next < range.end) fresh.push_back({next, range.end});
    seen_.emplace(joined.begin, joined.end);
    return fresh;
}

void DigestedSource::add(RowRange range, const std::byte* data, int threads) const {
    const int64_t first = (range.begin - used_.begin) / block_rows_;
    const int64_t blocks = (range.end - 1 - used_.begin) / block_rows_ + 1 - first;
    parallel_for(threads, blocks, [&](int64_t i, int /*thread*/) {
        const RowRange rows = intersection(range, rows_of(first + i));
        const uint64_t value = digest_rows(rows, data + (rows.begin - range.begin) * row_bytes());
        const std::scoped_lock lock(mutex_);
        sums_[first + i].value += value;
        sums_[first + i].rows += rows.size();
    });
}

uint64_t DigestedSource::digest_rows(RowRange range, const std::byte* data) const {
    return digest_bytes({data, data + range.size() * row_bytes()}, range.begin * row_bytes());
}

DigestedSource::Block DigestedSource::block(int64_t index) const {
    const std::scoped_lock lock(mutex_);
    const Sum& sum = sums_[index];
    return {sum.rows > 0, sum.rows == rows_of(index).size() ? never_zero(sum.value) : 0};
}

RowRange DigestedSource::rows_of(int64_t block) const {
    const int64_t begin = used_.begin + block * block_rows_;
    return {begin, std::min(begin + block_rows_, used_.end)};
}

int64_t DigestedSource::read_digest(int64_t block, int threads) const {
    const RowRange rows = rows_of(block);
    const int64_t piece_rows = std::min(divide_up(least_block_bytes, row_bytes()), rows.size());
    const AlignedArray<std::byte> piece(piece_rows * row_bytes());
    uint64_t sum = 0;
    for (int64_t begin = rows.begin; begin < rows.end; begin += piece_rows) {
        const RowRange some{begin, std::min(begin + piece_rows, rows.end)};
        source_.read(some, piece.data(), threads);
        sum += digest_rows(some, piece.data());
    }
    return never_zero(sum);
}

std::string DigestedSource::text(std::span<const int64_t> blocks) const {
    return fmt::format("{}:{:016x}", element_name(type()), digest_bytes(std::as_bytes(blocks), 0));
}

}  // namespace knn
