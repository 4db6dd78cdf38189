#include "storage/input/shard_source.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"
#include "storage/file/file.hpp"
#include "storage/input/formats.hpp"
#include "storage/shard/shard_reader.hpp"
#include "storage/shard/sparse.hpp"

namespace knn {
namespace {

/// How many values are converted at a time, on the stack.
constexpr int64_t block_values = 2048;
constexpr int64_t blocks_per_task = 32;

/// Enough small shards at once to keep every thread busy.
int64_t shards_at_once(int threads) {
    return threads == 1 ? 1 : std::min<int64_t>(int64_t{4} * threads, 31);
}

/// Calls body(block) for blocks that cover `values`.
template <typename Body>
void for_each_block(RowRange values, int threads, const Body& body) {
    constexpr int64_t task_values = block_values * blocks_per_task;
    parallel_for(threads, divide_up(values.size(), task_values), [&](int64_t task, int /*thread*/) {
        const int64_t end = std::min(values.end, values.begin + (task + 1) * task_values);
        for (int64_t begin = values.begin + task * task_values; begin < end; begin += block_values) {
            body(RowRange{begin, std::min(end, begin + block_values)});
        }
    });
}

/// Widens the `count` values at the start of `data`, which has room for the result.
template <typename Real>
void widen_in_place(std::byte* data, int64_t count, ElementType type, int threads) {
    const auto convert = [&](RowRange block) {
        std::array<Real, block_values> wide;
        widen(data + block.begin * element_bytes(type), type, std::span(wide.data(), block.size()));
        std::memcpy(data + block.begin * sizeof(Real), wide.data(), block.size() * sizeof(Real));
    };
    // Values at least double in size, so the upper half lands beyond all that is still to be converted.
    for (; count > block_values; count = divide_up(count, 2)) {
        for_each_block({divide_up(count, 2), count}, threads, convert);
    }
    convert({0, count});
}

/// HDF5 reads what lies beyond the end of a file, or in a virtual source that it cannot open, as zeros.
void check_still_whole(const StoredArray& array, RowRange rows) {
    for (const Origin& origin : array.origins) {
        if (!overlap(origin.serves, rows)) continue;
        if (!stamp_of(origin.path)) {
            throw InputError(
                fmt::format("{} vanished during the search. Put it back, and run it again.", origin.path));
        }
        if (InputFile(origin.path).stamp().bytes < origin.stamp.bytes) {
            throw InputError(fmt::format(
                "{} was truncated during the search. Run it again once the file is whole.", origin.path));
        }
    }
}

bool is_as_probed(const StoredArray& array) {
    return std::ranges::all_of(array.origins,
                               [](const Origin& origin) { return stamp_of(origin.path) == origin.stamp; });
}

bool reads_alike(const StoredArray& a, const StoredArray& b) {
    return a.points == b.points && a.across == b.across && a.stored_type == b.stored_type &&
           a.layout == b.layout && a.raw.has_value() == b.raw.has_value() && a.fields == b.fields &&
           a.runs == b.runs;
}

/// The shard as this node has it now.
Shard with_own_stamps(const Shard& shard, const ReadOptions& options) {
    if (std::ranges::all_of(shard.arrays, is_as_probed)) return shard;

    // Another stamp may be harmless, as on a node that has its own copy; but the rows may have moved.
    for (const StoredArray& array : shard.arrays) check_still_whole(array, {0, shard.rows});
    Shard now = probe_shard(shard.name, options);
    if (!std::ranges::equal(now.arrays, shard.arrays, reads_alike)) {
        throw InputError(fmt::format("{} changed during the search. Run it again once the file is whole.",
                                     shard.name.text()));
    }
    return now;
}

/// For reading a shard in its own type.
ReaderMemory reader_memory(const Shard& shard) {
    ReaderMemory all;
    for (const StoredArray& array : shard.arrays) {
        const MeasureReader measure = array.raw ? raw_reader_memory : format_of(shard).reader_memory;
        const ReaderMemory own = array.parts.empty()
                                     ? measure(array, is_verbatim(shard, array, scalar_of(shard.type)))
                                     : sparse_reader_memory(array, measure);
        all.open_bytes += own.open_bytes;
        all.kept_bytes += own.kept_bytes;
        all.task_bytes = std::max(all.task_bytes, own.task_bytes);
        all.tasks += own.tasks;
    }
    return all;
}

}  // namespace

/// The part of one read that lies in one shard.
struct ShardSource::Segment {
    size_t shard;
    RowRange rows;  ///< within the shard
    std::byte* out;
};

void ShardSource::read(RowRange range, std::byte* out, int threads) const {
    if (range.empty()) return;
    if (range.begin < 0 || range.end > rows()) {
        throw Error(
            fmt::format("Rows {} to {} were asked of a table of {}.", range.begin, range.end, rows()));
    }
    threads = std::max(threads, 1);
    std::vector<Segment> segments;
    for (int64_t row = range.begin; row < range.end;) {
        const size_t shard = catalogue_.shard_of(row);
        const RowRange whole = catalogue_.range_of(shard);
        const int64_t end = std::min(whole.end, range.end);
        segments.push_back(
            {shard, {row - whole.begin, end - whole.begin}, out + (row - range.begin) * row_bytes()});
        row = end;
        if (row == range.end || std::ssize(segments) == shards_at_once(threads)) {
            read_segments(segments, threads);
            segments.clear();
        }
    }
}

std::shared_ptr<ShardReader> ShardSource::reader_of(size_t shard) const {
    {
        const std::lock_guard lock(mutex_);
        if (kept_reader_ && kept_shard_ == shard) return kept_reader_;
    }
    Shard own = with_own_stamps(catalogue_.shards()[shard], catalogue_.options());
    watch_files(own);
    const OpenReader open_reader = format_of(own).open_reader;
    return std::make_shared<ShardReader>(std::move(own), open_reader);
}

void ShardSource::watch_files(const Shard& shard) const {
    for (const StoredArray& array : shard.arrays) {
        for (const Origin& origin : array.origins) watch_.add(origin.path, origin.stamp);
    }
}

std::vector<RowRange> ShardSource::check_files() const {
    const std::vector<std::string> doubtful = watch_.check();
    std::vector<RowRange> ranges;
    for (size_t shard = 0; !doubtful.empty() && shard < catalogue_.shards().size(); ++shard) {
        const auto is_doubtful = [&](const std::string& path) {
            return std::ranges::binary_search(doubtful, path);
        };
        if (std::ranges::any_of(catalogue_.shards()[shard].files(), is_doubtful))
            ranges.push_back(catalogue_.range_of(shard));
    }
    return ranges;
}

void ShardSource::read_segments(std::span<const Segment> segments, int threads) const {
    const std::vector<Shard>& shards = catalogue_.shards();
    std::vector<std::shared_ptr<ShardReader>> readers(segments.size());
    parallel_for(threads, std::ssize(segments),
                 [&](int64_t i, int /*thread*/) { readers[i] = reader_of(segments[i].shard); });

    // One pool of tasks for all the shards. The last task of each closes it, which frees what it holds.
    std::vector<std::pair<std::shared_ptr<ShardReader>, ReadTask>> tasks;
    for (size_t i = 0; i < segments.size(); ++i) {
        const Scalar own_type = scalar_of(shards[segments[i].shard].type);
        for (ReadTask& task : readers[i]->plan(segments[i].rows, own_type, segments[i].out, threads)) {
            tasks.emplace_back(readers[i], std::move(task));
        }
    }
    {
        const std::lock_guard lock(mutex_);
        kept_shard_ = segments.back().shard;
        std::swap(kept_reader_, readers.back());
    }
    readers.clear();

    const auto check_whole = [&] {
        for (const Segment& segment : segments) {
            for (const StoredArray& array : shards[segment.shard].arrays) {
                if (!array.raw) check_still_whole(array, segment.rows);
            }
        }
    };
    try {
        parallel_for(threads, std::ssize(tasks), [&](int64_t i, int /*thread*/) {
            const auto reader = std::move(tasks[i].first);
            std::exchange(tasks[i].second, nullptr)();
        });
    } catch (const Error&) {
        check_whole();  // A file that shrank is the better explanation.
        throw;
    }
    check_whole();

    for (const Segment& segment : segments) {
        const Shard& shard = shards[segment.shard];
        if (element_bytes(shard.type) == element_bytes(type())) continue;
        const auto convert = type() == ElementType::float64 ? widen_in_place<double> : widen_in_place<float>;
        convert(segment.out, segment.rows.size() * columns(), shard.type, threads);
    }
}

int64_t ShardSource::scratch_bytes(int threads) const {
    threads = std::max(threads, 1);
    ReaderMemory most;
    int64_t readers = 0;
    for (const Shard& shard : catalogue_.shards()) {
        const ReaderMemory memory = reader_memory(shard);
        most.open_bytes = std::max(most.open_bytes, memory.open_bytes);
        most.kept_bytes = std::max(most.kept_bytes, memory.kept_bytes);
        most.task_bytes = std::max(most.task_bytes, memory.task_bytes);
        most.tasks = std::min<int64_t>(most.tasks + memory.tasks, threads);
        if (memory.open_bytes > 0) ++readers;
    }
    // A read uses up what the one before it kept, while it decodes what it will keep itself.
    return std::min(readers, shards_at_once(threads) + 1) * most.open_bytes + 2 * most.kept_bytes +
           most.tasks * most.task_bytes;
}

std::string ShardSource::locate(int64_t row) const {
    if (row < 0 || row >= rows()) return RowSource::locate(row);
    const size_t shard = catalogue_.shard_of(row);
    const int64_t first_row = catalogue_.range_of(shard).begin;
    const std::string place =
        fmt::format("row {} of {}", row - first_row, catalogue_.shards()[shard].name.text());
    return first_row == 0 ? place : fmt::format("{} (row {} of all the shards)", place, row);
}

}  // namespace knn
