#include "io/scatter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "io/assemble.hpp"
#include "io/box.hpp"
#include "io/convert.hpp"

namespace knn {
namespace {

/// How many values are converted at a time, on the stack. As a number of rows, they stay in the cache while
/// one column after another is filled.
constexpr int64_t line_values = 256;
/// With fewer values in a row, it is quicker to go down each column.
constexpr int64_t least_row_values = 16;

/// But for the byte order.
bool same_encoding(Scalar stored, Scalar target) {
    if (stored.kind == Scalar::Kind::boolean) stored.kind = Scalar::Kind::unsigned_integer;
    return stored.kind == target.kind && stored.bytes == target.bytes;
}

bool is_plain_copy(const Packing& packing, Scalar stored, Scalar target) {
    return same_encoding(stored, target) && stored.big_endian == target.big_endian && !packing.scaled &&
           packing.missing_marks.empty();
}

void unpack(const Packing& packing, std::span<double> values) {
    if (!packing.in_float32) {
        for (double& value : values) value = value * packing.scale + packing.offset;
        return;
    }
    const auto scale = static_cast<float>(packing.scale);
    const auto offset = static_cast<float>(packing.offset);
    for (double& value : values) value = static_cast<float>(value) * scale + offset;
}

template <typename Value>
void store(std::span<Value> values, std::byte* to, int64_t step) {
    copy_pieces(std::as_bytes(values).data(), sizeof(Value), to, step, std::ssize(values), sizeof(Value));
}

}  // namespace

/// At most line_values, along a row or down a column.
struct Scatter::Line {
    Scalar scalar;
    const std::byte* from;
    int64_t from_step;
    std::byte* to;
    int64_t to_step;
    int64_t count;
};

Block stored_block(const StoredArray& array, const std::byte* data, RowRange points, RowRange across,
                   int64_t row_step) {
    if (array.transposed) return {data, points, across, array.cell_bytes, row_step};
    return {data, points, across, row_step, array.cell_bytes};
}

bool is_verbatim(const Shard& shard, const StoredArray& array, Scalar target) {
    return shard.arrays.size() == 1 && array.runs.size() == 1 && !array.transposed && !array.has_records() &&
           is_plain_copy(array.packing, value_scalar(array, 0), target);
}

Scatter::Scatter(const Shard& shard, const StoredArray& array, Scalar target, RowRange points, std::byte* out)
    : array_(&array),
      target_(target),
      row_bytes_(shard.columns * target.bytes),
      points_(points),
      across_{0, 1},
      out_(out),
      verbatim_(is_verbatim(shard, array, target)) {
    if (array.has_records()) return;
    across_ = array.runs.front().values;
    for (const Run& run : array.runs) {
        across_ = {std::min(across_.begin, run.values.begin), std::max(across_.end, run.values.end)};
    }
}

void Scatter::place(const Block& block) const {
    const RowRange points = intersection(block.points, points_);
    const bool records = array_->has_records();
    for (int64_t point = points.begin; point < points.end; point += line_values) {
        const int64_t rows = std::min(line_values, points.end - point);
        for (const Run& run : array_->runs) {
            const RowRange values = records ? run.values : intersection(run.values, block.across);
            if (values.empty()) continue;
            const Scalar scalar = value_scalar(*array_, run.field);
            const int64_t value_step = records ? scalar.bytes : block.across_step;
            const std::byte* from = block.data + (point - block.points.begin) * block.point_step +
                                    array_->fields[run.field].offset +
                                    (values.begin - block.across.begin) * value_step;
            std::byte* to = out_ + (point - points_.begin) * row_bytes_ +
                            (run.column + values.begin - run.values.begin) * target_.bytes;

            const bool adjacent = value_step == scalar.bytes;
            if (adjacent && is_plain_copy(array_->packing, scalar, target_)) {
                copy_pieces(from, block.point_step, to, row_bytes_, rows, values.size() * scalar.bytes);
            } else if (adjacent && values.size() >= least_row_values) {
                for (int64_t row = 0; row < rows; ++row) {
                    for (int64_t i = 0; i < values.size(); i += line_values) {
                        convert({scalar, from + row * block.point_step + i * value_step, value_step,
                                 to + row * row_bytes_ + i * target_.bytes, target_.bytes,
                                 std::min(line_values, values.size() - i)});
                    }
                }
            } else {
                for (int64_t i = 0; i < values.size(); ++i) {
                    convert({scalar, from + i * value_step, block.point_step, to + i * target_.bytes,
                             row_bytes_, rows});
                }
            }
        }
    }
}

void Scatter::convert(const Line& line) const {
    const Packing& packing = array_->packing;
    const bool copies = same_encoding(line.scalar, target_) && !packing.scaled;
    const bool to_reals = !copies && target_.kind == Scalar::Kind::real;
    std::array<double, line_values> buffer;
    const std::span reals(buffer.data(), line.count);
    if (to_reals || !packing.missing_marks.empty()) {
        load_values(line.scalar, line.from, line.from_step, reals);
        check_marks(line, reals);
        if (packing.scaled) unpack(packing, reals);
    }
    if (copies) {
        const auto copy = line.scalar.big_endian == target_.big_endian ? copy_pieces : copy_reversed;
        copy(line.from, line.from_step, line.to, line.to_step, line.count, target_.bytes);
    } else if (!to_reals) {
        std::array<int64_t, line_values> integers;
        load_values(line.scalar, line.from, line.from_step, std::span(integers.data(), line.count));
        store(std::span(integers.data(), line.count), line.to, line.to_step);
    } else if (target_.bytes == sizeof(double)) {
        store(reals, line.to, line.to_step);
    } else {
        std::array<float, line_values> narrow;
        std::ranges::transform(reals, narrow.begin(), [](double value) { return static_cast<float>(value); });
        store(std::span(narrow.data(), line.count), line.to, line.to_step);
    }
}

void Scatter::check_marks(const Line& line, std::span<const double> values) const {
    const auto found = std::ranges::find_first_of(values, array_->packing.missing_marks);
    if (found == values.end()) return;
    const int64_t byte = line.to - out_ + (found - values.begin()) * line.to_step;
    int64_t column = byte % row_bytes_ / target_.bytes;
    const auto run = std::ranges::find_if(
        array_->runs, [&](const Run& one) { return column < one.column + one.values.size(); });
    column += run->values.begin - run->column;
    // Zero is the one mark that writers also use as data. Any other would give neighbours that mean nothing.
    throw InputError(
        fmt::format("row {} of {} holds the fill value {} in column {}, which marks missing data. Remove the "
                    "row, or leave it "
                    "out with --train-rows, --query-rows or --columns{}.",
                    points_.begin + byte / row_bytes_, array_->name.text(), *found, column,
                    *found == 0 ? "; or pass --allow-unwritten if 0 is a real value here" : ""));
}

}  // namespace knn
