#include "storage/shard/sparse.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>

#include "core/units.hpp"
#include "storage/shard/assemble.hpp"
#include "storage/shard/shard_reader.hpp"

namespace knn {
namespace {

enum SparsePart { values_part, indices_part, pointers_part };

constexpr int64_t dense_block_bytes = 512 * kibibyte;
/// How many values of a part are fetched at once.
constexpr int64_t window_values = int64_t{1} << 17;
/// Where points run across the lines, every read passes all the stored values.
constexpr int64_t max_values_across = int64_t{1} << 27;

InputError damaged_matrix(const ShardName& name, std::string_view why) {
    return InputError(
        fmt::format("The sparse matrix {} is damaged: {}. Copy or write it again.", name.text(), why));
}

/// Shows a stretch of a part, value after value.
class PartWindow {
public:
    PartWindow(ShardReader& reader, Scalar scalar, int64_t end)
        : reader_(reader), scalar_(scalar), end_(end) {}

    /// `index` never falls.
    const std::byte* at(int64_t index) {
        if (index >= held_.end) {
            held_ = {index, std::min(index + window_values, end_)};
            bytes_.resize(held_.size() * scalar_.bytes);
            reader_.read(held_, scalar_, bytes_.data());
        }
        return &bytes_[(index - held_.begin) * scalar_.bytes];
    }

    int64_t integer(int64_t index) {
        int64_t value = 0;
        std::memcpy(&value, at(index), sizeof value);
        return value;
    }

private:
    ShardReader& reader_;
    Scalar scalar_;
    int64_t end_;
    RowRange held_;
    std::vector<std::byte> bytes_;
};

class SparseReader final : public ArrayReader {
public:
    SparseReader(const StoredArray& array, OpenReader open_reader) : array_(array) {
        for (const StoredArray& part : array.parts) parts_.emplace_back(matrix_shard(part, {}), open_reader);
    }

    std::vector<ReadTask> plan(const Scatter& scatter, int threads) override {
        const RowRange lines = array_.transposed ? scatter.across() : scatter.points();
        const int64_t count = std::min<int64_t>(threads, lines.size());
        std::vector<ReadTask> tasks;
        for (int64_t i = 0; i < count; ++i)
            tasks.emplace_back([this, scatter, part = even_part(lines, count, i)] { read(scatter, part); });
        return tasks;
    }

private:
    void read(const Scatter& scatter, RowRange lines) {
        constexpr Scalar int64{Scalar::Kind::signed_integer, 8};
        const RowRange cells = array_.transposed ? scatter.points() : scatter.across();
        const int64_t length = array_.transposed ? array_.points : array_.across;
        const int64_t line_bytes = cells.size() * array_.cell_bytes;
        const int64_t last = PartWindow(parts_[pointers_part], int64, lines.end + 1).integer(lines.end);
        PartWindow pointers(parts_[pointers_part], int64, lines.end + 1);
        PartWindow indices(parts_[indices_part], int64, last);
        PartWindow values(parts_[values_part], array_.fields.front().scalar, last);
        int64_t entry = pointers.integer(lines.begin);
        const int64_t stored = array_.parts[values_part].points;
        if (entry < 0 || last > stored || (lines.begin == 0 && entry != 0))
            throw damaged_matrix(array_.name, "a pointer lies outside its values");

        std::vector<std::byte> dense;
        std::vector<int64_t> latest_line(cells.size(), -1);  // that had a value in each cell
        for (RowRange block{lines.begin, lines.begin}; block.end < lines.end;) {
            block = {block.end, std::min(lines.end, block.end + divide_up(dense_block_bytes, line_bytes))};
            dense.assign(block.size() * line_bytes, std::byte{});
            for (int64_t line = block.begin; line < block.end; ++line) {
                const int64_t end = pointers.integer(line + 1);
                if (end < entry || end > last)
                    throw damaged_matrix(array_.name, "its pointers are out of order");
                for (; entry < end; ++entry) {
                    const int64_t index = indices.integer(entry);
                    if (index < 0 || index >= length)
                        throw damaged_matrix(array_.name, "an index lies outside its shape");
                    if (index < cells.begin || index >= cells.end) continue;
                    if (std::exchange(latest_line[index - cells.begin], line) == line)
                        throw repeated(line, index);
                    std::memcpy(
                        &dense[(line - block.begin) * line_bytes + (index - cells.begin) * array_.cell_bytes],
                        values.at(entry), array_.cell_bytes);
                }
            }
            scatter.place(stored_block(array_, dense.data(), array_.transposed ? cells : block,
                                       array_.transposed ? block : cells, line_bytes));
        }
    }

    [[nodiscard]] InputError repeated(int64_t line, int64_t index) const {
        if (array_.transposed) std::swap(line, index);
        return InputError(
            fmt::format("row {} of {} has two values in column {}. Call sum_duplicates() on the matrix, and "
                        "save it again.",
                        line, array_.name.text(), index));
    }

    const StoredArray& array_;
    std::deque<ShardReader> parts_;
};

}  // namespace

StoredArray sparse_array(const ShardName& name, SparseParts parts, bool turned) {
    if (parts.shape.size() != 2 || std::ranges::min(parts.shape) < 0)
        throw damaged_matrix(name, "it has no shape of two axes");
    const auto holds_integers = [](const StoredArray& part) {
        return part.fields.front().scalar.kind < Scalar::Kind::real;
    };
    if (parts.pointers.points - 1 != parts.shape[parts.by_columns ? 1 : 0] ||
        parts.indices.points != parts.values.points || !holds_integers(parts.indices) ||
        !holds_integers(parts.pointers))
        throw damaged_matrix(name, "its parts do not fit its shape");
    const bool transposed = parts.by_columns != turned;
    if (transposed && parts.values.points > max_values_across) {
        throw InputError(fmt::format(
            "{} stores its {} values column by column, and the limit for that is {}. Save it with a point in "
            "each row of a CSR matrix, as .tocsr() gives.",
            name.text(), parts.values.points, max_values_across));
    }
    const Scalar scalar = parts.values.fields.front().scalar;
    StoredArray array{
        .name = name,
        .points = parts.shape[turned ? 1 : 0],
        .across = parts.shape[turned ? 0 : 1],
        .transposed = transposed,
        .cell_bytes = scalar.bytes,
        .fields = {{"", scalar}},
        .stored_type = parts.values.stored_type,
        .layout = parts.by_columns ? "sparse, CSC" : "sparse, CSR",
        .compression = parts.values.compression,
        .parts = {std::move(parts.values), std::move(parts.indices), std::move(parts.pointers)}};
    for (StoredArray& part : array.parts) {
        if (part.across != 1 || part.has_records()) throw damaged_matrix(name, "a part of it is not 1-D");
        array.unwritten = array.unwritten || part.unwritten;
        for (Origin origin : part.origins) {
            origin.serves = {0, array.points};
            if (&part != &array.parts[pointers_part]) origin.object.clear();
            array.origins.push_back(std::move(origin));
        }
        part.runs.clear();
    }
    return array;
}

std::unique_ptr<ArrayReader> open_sparse_reader(const StoredArray& array, OpenReader open_reader) {
    return std::make_unique<SparseReader>(array, open_reader);
}

ReaderMemory sparse_reader_memory(const StoredArray& array, MeasureReader measure) {
    if (array.points == 0) return {};
    const int64_t length = array.transposed ? array.points : array.across;
    ReaderMemory all{
        .task_bytes = dense_block_bytes + length * (array.cell_bytes + 8) + 3 * 8 * window_values,
        .tasks = std::max(array.points, array.across)};
    for (const StoredArray& part : array.parts) {
        const ReaderMemory own = (part.raw ? raw_reader_memory : measure)(part, false);
        all.open_bytes += own.open_bytes;
        all.kept_bytes += own.kept_bytes;
        all.task_bytes += own.task_bytes;
    }
    return all;
}

}  // namespace knn
