// Reads cells that lie in a file one stored row after another, by pread() on every thread.

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "core/error.hpp"
#include "core/units.hpp"
#include "storage/file/inflater.hpp"
#include "storage/shard/array_reader.hpp"

namespace knn {
namespace {

/// What a task holds of cells that cannot go straight to their place. It stays in a core's cache.
constexpr int64_t piece_bytes = 512 * kibibyte;
/// Of one stored row of a transposed array, so that a piece has several columns for each point.
constexpr int64_t strip_bytes = 32 * kibibyte;
/// Reading over a gap this short is quicker than another call.
constexpr int64_t max_gap_bytes = 8 * kibibyte;

int64_t prefix_bytes(const StoredArray& array) {
    return array.raw->width_prefix ? sizeof(int32_t) : 0;
}

int64_t stored_cells(const StoredArray& array) {
    return array.transposed ? array.points : array.across;
}

int64_t row_step(const StoredArray& array) {
    return prefix_bytes(array) + stored_cells(array) * array.cell_bytes;
}

/// Of a transposed array, each stored row is read on from where the last read left it.
int64_t fronts_of(const StoredArray& array) {
    return array.transposed ? array.across : 1;
}

class RawReader final : public ArrayReader {
public:
    RawReader(const StoredArray& array, std::shared_ptr<const InputFile> file)
        : array_(array), file_(std::move(file)), row_step_(row_step(array)) {
        if (!array.raw->deflated.empty())
            inflater_ =
                std::make_unique<Inflater>(array.raw->deflated, Inflater::Wrapping::none, fronts_of(array));
    }

    std::vector<ReadTask> plan(const Scatter& scatter, int threads) override {
        if (!inflater_) return plan_pieces(scatter, threads);
        return {[pieces = plan_pieces(scatter, 1)] {
            for (const ReadTask& piece : pieces) piece();
        }};
    }

private:
    void fetch(int64_t offset, int64_t bytes, std::byte* out) const {
        inflater_ ? inflater_->read(*file_, offset, bytes, out) : file_->read(offset, bytes, out);
    }

    std::vector<ReadTask> plan_pieces(const Scatter& scatter, int threads) {
        const RowRange rows = array_.transposed ? scatter.across() : scatter.points();
        const RowRange cells = array_.transposed ? scatter.points() : scatter.across();
        const int64_t gap_bytes = row_step_ - cells.size() * array_.cell_bytes;
        if (gap_bytes == 0 && scatter.direct() != nullptr)
            return plan_direct(rows, scatter.direct(), threads);

        const bool whole_rows = array_.transposed ? gap_bytes <= max_gap_bytes && row_step_ <= strip_bytes
                                                  : gap_bytes <= max_gap_bytes || array_.raw->width_prefix;
        const int64_t piece_cells = whole_rows || !array_.transposed
                                        ? cells.size()
                                        : std::min(cells.size(), strip_bytes / array_.cell_bytes);
        const int64_t piece_rows =
            std::max<int64_t>(piece_bytes / (whole_rows ? row_step_ : piece_cells * array_.cell_bytes), 1);
        std::vector<ReadTask> tasks;
        // Tasks that follow each other fill different rows of the shard, and so share no cache line.
        for (int64_t row = rows.begin; row < rows.end; row += piece_rows) {
            for (int64_t cell = cells.begin; cell < cells.end; cell += piece_cells) {
                const RowRange some_rows{row, std::min(rows.end, row + piece_rows)};
                const RowRange some_cells{cell, std::min(cells.end, cell + piece_cells)};
                tasks.emplace_back([this, scatter, some_rows, some_cells, whole_rows] {
                    whole_rows ? read_rows(scatter, some_rows) : read_strips(scatter, some_rows, some_cells);
                });
            }
        }
        return tasks;
    }

    std::vector<ReadTask> plan_direct(RowRange rows, std::byte* out, int threads) {
        const int64_t bytes = rows.size() * row_step_;
        const int64_t start = array_.raw->offset + rows.begin * row_step_;
        // Several pieces a thread even out a slow one. Whole megabytes suit a parallel file system's stripes.
        const int64_t share = divide_up(bytes, int64_t{2} * threads);
        const int64_t task_bytes =
            threads == 1
                ? bytes
                : std::min(round_up(share, share > mebibyte ? mebibyte : 256 * kibibyte), 8 * mebibyte);
        std::vector<ReadTask> tasks;
        for (int64_t done = 0; done < bytes; done += task_bytes) {
            const int64_t count = std::min(task_bytes, bytes - done);
            tasks.emplace_back([this, start, done, count, out] { fetch(start + done, count, out + done); });
        }
        return tasks;
    }

    void read_rows(const Scatter& scatter, RowRange rows) const {
        const auto buffer = std::make_unique_for_overwrite<std::byte[]>(rows.size() * row_step_);
        fetch(array_.raw->offset + rows.begin * row_step_, rows.size() * row_step_, buffer.get());
        if (array_.raw->width_prefix) check_prefixes(buffer.get(), rows);
        deliver(scatter, buffer.get() + prefix_bytes(array_), rows, {0, stored_cells(array_)}, row_step_);
    }

    void read_strips(const Scatter& scatter, RowRange rows, RowRange cells) const {
        const int64_t bytes = cells.size() * array_.cell_bytes;
        const int64_t start = array_.raw->offset + prefix_bytes(array_) + cells.begin * array_.cell_bytes;
        const auto buffer = std::make_unique_for_overwrite<std::byte[]>(rows.size() * bytes);
        for (int64_t row = rows.begin; row < rows.end; ++row) {
            fetch(start + row * row_step_, bytes, buffer.get() + (row - rows.begin) * bytes);
        }
        deliver(scatter, buffer.get(), rows, cells, bytes);
    }

    void deliver(const Scatter& scatter, const std::byte* data, RowRange rows, RowRange cells,
                 int64_t step) const {
        if (array_.transposed) std::swap(rows, cells);
        scatter.place(stored_block(array_, data, rows, cells, step));
    }

    void check_prefixes(const std::byte* data, RowRange rows) const {
        for (int64_t row = rows.begin; row < rows.end; ++row) {
            int32_t width = 0;
            std::memcpy(&width, data + (row - rows.begin) * row_step_, sizeof width);
            if (width == stored_cells(array_)) continue;
            throw InputError(
                fmt::format("{} is damaged: row {} says that it has {} values, and the first row has {}. "
                            "Copy or write it again.",
                            array_.name.text(), row, width, stored_cells(array_)));
        }
    }

    const StoredArray& array_;
    std::shared_ptr<const InputFile> file_;
    int64_t row_step_;
    std::unique_ptr<Inflater> inflater_;
};

}  // namespace

std::unique_ptr<ArrayReader> open_raw_reader(const StoredArray& array,
                                             std::shared_ptr<const InputFile> file) {
    return std::make_unique<RawReader>(array, std::move(file));
}

ReaderMemory raw_reader_memory(const StoredArray& array, bool verbatim) {
    if (array.points == 0) return {};
    const int64_t all_bytes = (array.transposed ? array.across : array.points) * row_step(array);
    ReaderMemory memory;
    if (!array.raw->deflated.empty()) memory.open_bytes = Inflater::memory_bytes(all_bytes, fronts_of(array));
    if (verbatim && !array.raw->width_prefix && array.runs.front().values.size() == array.across)
        return memory;
    memory.task_bytes = std::min(std::max(piece_bytes, array.transposed ? 0 : row_step(array)), all_bytes);
    memory.tasks = divide_up(all_bytes, strip_bytes);
    return memory;
}

}  // namespace knn
