#include "storage/shard/scatter.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "storage/shard/assemble.hpp"
#include "storage/shard/box.hpp"
#include "storage/shard/convert.hpp"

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
    return stored.kind == target.kind && stored.bytes == target.bytes && stored.coding == target.coding;
}

bool is_plain_copy(const StoredArray& array, const Run& run, Scalar target) {
    const Scalar stored = value_scalar(array, run.field);
    return same_encoding(stored, target) && stored.big_endian == target.big_endian &&
           !array.fields[run.field].packing.scaled && !array.may_be_missing(run);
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

/// At most line_values, as float32 or float64.
void store_reals(std::span<double> values, Scalar target, std::byte* to, int64_t step) {
    if (target.bytes == sizeof(double)) return store(values, to, step);
    std::array<float, line_values> narrow;
    std::ranges::transform(values, narrow.begin(), [](double value) { return static_cast<float>(value); });
    store(std::span(narrow.data(), values.size()), to, step);
}

std::string missing_remedy(const StoredArray& array, std::string_view if_real) {
    return fmt::format(
        "That marks missing data. Remove the row, or leave it out of the search with "
        "{}--train-rows, --query-rows or --columns{}.",
        array.on_missing == OnMissing::refuse_point ? "--skip-invalid, " : "", if_real);
}

}  // namespace

/// At most line_values, along a row or down a column.
struct Scatter::Line {
    const Run& run;
    const std::byte* from;
    int64_t from_step;
    int64_t point;  ///< of the first
    int64_t value;  ///< of the first, as Run::values counts
    bool is_in_row;
    int64_t count;
};

Block stored_block(const StoredArray& array, const std::byte* data, RowRange points, RowRange across,
                   int64_t row_step) {
    if (array.transposed) return {data, points, across, array.cell_bytes, row_step};
    return {data, points, across, row_step, array.cell_bytes};
}

bool is_verbatim(const Shard& shard, const StoredArray& array, Scalar target) {
    return shard.arrays.size() == 1 && array.runs.size() == 1 && !array.transposed && !array.has_records() &&
           is_plain_copy(array, array.runs.front(), target);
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

std::byte* Scatter::place_of(const Run& run, int64_t point, int64_t value) const {
    return out_ + (point - points_.begin) * row_bytes_ +
           (run.column + value - run.values.begin) * target_.bytes;
}

void Scatter::place(const Block& block, std::span<const Run> runs) const {
    const RowRange points = intersection(block.points, points_);
    for (int64_t point = points.begin; point < points.end; point += line_values) {
        for (const Run& run : runs) place_lines(block, run, point, std::min(line_values, points.end - point));
    }
}

void Scatter::place_lines(const Block& block, const Run& run, int64_t point, int64_t rows) const {
    const bool records = array_->has_records();
    const RowRange values = records ? run.values : intersection(run.values, block.across);
    if (values.empty()) return;
    const Scalar scalar = value_scalar(*array_, run.field);
    const int64_t value_step = records ? scalar.bytes : block.across_step;
    const std::byte* from = block.data + (point - block.points.begin) * block.point_step +
                            array_->fields[run.field].offset +
                            (values.begin - block.across.begin) * value_step;

    const bool adjacent = value_step == scalar.bytes;
    if (adjacent && is_plain_copy(*array_, run, target_)) {
        copy_pieces(from, block.point_step, place_of(run, point, values.begin), row_bytes_, rows,
                    values.size() * scalar.bytes);
    } else if (adjacent && values.size() >= least_row_values) {
        for (int64_t row = 0; row < rows; ++row) {
            for (int64_t i = 0; i < values.size(); i += line_values) {
                convert({run, from + row * block.point_step + i * value_step, value_step, point + row,
                         values.begin + i, true, std::min(line_values, values.size() - i)});
            }
        }
    } else {
        for (int64_t i = 0; i < values.size(); ++i)
            convert({run, from + i * value_step, block.point_step, point, values.begin + i, false, rows});
    }
}

void Scatter::place_null(const Run& run, int64_t point, int64_t value) const {
    if (value < run.values.begin || value >= run.values.end) return;
    if (array_->on_missing != OnMissing::give_nan)
        throw refusal({run, nullptr, 0, point, value, true, 1}, 0, "a null", missing_remedy(*array_, ""));
    std::array<double, 1> nan{NAN};
    store_reals(nan, target_, place_of(run, point, value), 0);
}

void Scatter::convert(const Line& line) const {
    const Packing& packing = array_->fields[line.run.field].packing;
    const Scalar scalar = value_scalar(*array_, line.run.field);
    const bool checks = array_->may_be_missing(line.run);
    const bool gives_nan = checks && array_->on_missing == OnMissing::give_nan;
    const bool copies = same_encoding(scalar, target_) && !packing.scaled && !gives_nan;
    const bool to_reals = !copies && target_.kind == Scalar::Kind::real;
    std::array<double, line_values> buffer;
    const std::span reals(buffer.data(), line.count);
    if (to_reals || checks) load_values(scalar, line.from, line.from_step, reals);
    if (checks) find_missing(line, reals);
    if (line.run.is_mask) return;
    if (to_reals && scalar.bytes == 8 && scalar.kind != Scalar::Kind::real) check_unrounded(line, reals);
    if (packing.scaled) unpack(packing, reals);

    std::byte* const to = place_of(line.run, line.point, line.value);
    const int64_t to_step = line.is_in_row ? target_.bytes : row_bytes_;
    if (copies) {
        const auto copy = scalar.big_endian == target_.big_endian ? copy_pieces : copy_reversed;
        copy(line.from, line.from_step, to, to_step, line.count, target_.bytes);
    } else if (!to_reals) {
        std::array<int64_t, line_values> integers;
        load_values(scalar, line.from, line.from_step, std::span(integers.data(), line.count));
        copy_pieces(std::as_bytes(std::span(integers)).data(), sizeof(int64_t), to, to_step, line.count,
                    target_.bytes);
    } else {
        store_reals(reals, target_, to, to_step);
    }
}

void Scatter::find_missing(const Line& line, std::span<double> values) const {
    const Missing& missing = array_->fields[line.run.field].missing;
    // Most arrays have only marks, and a loop for each is quicker than the general one.
    const auto occurs = [&](double mark) {
        return std::find(values.begin(), values.end(), mark) != values.end();
    };
    const bool has_limits = std::isfinite(missing.least) || std::isfinite(missing.most);
    if (!line.run.is_mask && !has_limits && std::ranges::none_of(missing.marks, occurs)) return;

    const auto is_mark = [&](double value) { return std::ranges::count(missing.marks, value) > 0; };
    const auto is_missing = [&](double value) {
        return line.run.is_mask ? value != 0
                                : value < missing.least || value > missing.most || is_mark(value);
    };
    if (array_->on_missing == OnMissing::give_nan) {
        for (int64_t i = 0; i < line.count; ++i) {
            if (!is_missing(values[i])) continue;
            values[i] = NAN;
            if (!line.run.is_mask) continue;
            // The column's own value is in its place already.
            std::byte* const to = line.is_in_row ? place_of(line.run, line.point, line.value + i)
                                                 : place_of(line.run, line.point + i, line.value);
            store_reals(values.subspan(i, 1), target_, to, 0);
        }
        return;
    }
    const auto found = std::ranges::find_if(values, is_missing);
    if (found == values.end()) return;

    std::string what = "a masked value";
    std::string_view if_real;
    if (!line.run.is_mask && !is_mark(*found)) {
        what = fmt::format("{}, outside its valid range of {} to {},", *found, missing.least, missing.most);
        if_real = "; or correct the range if the value is real";
    } else if (*found == std::numeric_limits<int32_t>::min()) {
        what = fmt::format("{}, which is R's NA,", *found);
        if_real = "; or save the values as int64 if it is a real one";
    } else if (!line.run.is_mask) {
        what = fmt::format("the fill value {}", *found);
        if (*found == 0)
            if_real =
                "; or, if 0 is a real value here, remove the attribute that marks it (for coordinates, "
                "--allow-unwritten does as well)";
    }
    throw refusal(line, found - values.begin(), what, missing_remedy(*array_, if_real));
}

void Scatter::check_unrounded(const Line& line, std::span<const double> values) const {
    const Scalar scalar = value_scalar(*array_, line.run.field);
    const bool is_signed = scalar.kind == Scalar::Kind::signed_integer;
    for (int64_t i = 0; i < line.count; ++i) {
        if (std::fabs(values[i]) < 0x1p53 || std::isnan(values[i])) continue;
        int64_t stored = 0;
        load_values(scalar, line.from + i * line.from_step, line.from_step, std::span(&stored, 1));
        const bool is_negative = is_signed && stored < 0;
        const uint64_t magnitude = is_negative ? -static_cast<uint64_t>(stored) : stored;
        if (64 - std::countl_zero(magnitude) - std::countr_zero(magnitude) <=
            std::numeric_limits<double>::digits)
            continue;
        throw refusal(line, i, fmt::format("{}{}", is_negative ? "-" : "", magnitude),
                      "Distances are computed in float64, which would round it. Subtract an offset from the "
                      "column, leave it out with --columns, or save it as float64 if rounding does no harm.");
    }
}

InputError Scatter::refusal(const Line& line, int64_t index, std::string_view value,
                            std::string_view rest) const {
    const Field& field = array_->fields[line.run.field];
    std::string column = std::to_string(line.value + (line.is_in_row ? index : 0));
    if (array_->has_records())
        column = field.count == 1 ? field.name : fmt::format("{} of {}", column, field.name);
    return InputError(fmt::format("row {} of {} holds {} in column {}. {}",
                                  line.point + (line.is_in_row ? 0 : index), array_->name.text(), value,
                                  column, rest));
}

}  // namespace knn
