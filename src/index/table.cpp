#include "index/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

/// Rows that need a stop on their way are converted so many bytes at a time.
constexpr int64_t converted_bytes = 4 * mebibyte;

StridedRows adjacent(const std::byte* data, int64_t rows, int64_t columns, Type type) {
    return {data, rows, columns, type, columns * type_bytes(type), type_bytes(type)};
}

}  // namespace

Table::Part Table::describe(const Rows& rows) const {
    if (rows.rows < 0) throw InputError(fmt::format("a table cannot have {} rows.", rows.rows));
    if (rows.rows > 0 && (rows.columns < 1 || rows.columns > max_columns)) {
        throw InputError(fmt::format("the rows have {} columns, and a search takes from 1 to {}.",
                                     rows.columns, max_columns));
    }
    if (rows.rows > 0 && rows_ > 0 && rows.columns != columns_) {
        throw InputError(
            fmt::format("the new rows have {} columns, and the index has {}. All need the same columns.",
                        rows.columns, columns_));
    }
    if (rows.rows > 0 && (rows.data == nullptr) == (rows.read == nullptr))
        throw InputError("the rows need either `data` or `read`. Give one of the two.");
    if (rows.rows > 0 && rows_ > 0 && (rows.groups == nullptr) != groups_.empty()) {
        throw InputError(
            groups_.empty()
                ? "the new rows have groups, and the index has none. Give groups to all rows or to none."
                : "the index has groups, and the new rows have none. Give them groups.");
    }
    const bool is_on_device = rows.device && !rows.read;
    if (is_on_device && (arrays_ == nullptr || arrays_->device() != rows.device)) {
        throw InputError(
            fmt::format("the rows lie on CUDA device {}, which the index does not use. Move them to the host "
                        "or to the index's "
                        "device, or make the index on theirs.",
                        *rows.device));
    }
    StridedRows strided =
        adjacent(static_cast<const std::byte*>(rows.data), rows.rows, rows.columns, rows.type);
    strided.row_stride = rows.row_stride.value_or(strided.row_stride);
    strided.column_stride = rows.column_stride.value_or(strided.column_stride);
    return {rows_, strided, is_on_device, rows.read};
}

void Table::append(const Rows& rows, Keeping keeping) {
    Part part = describe(rows);
    const ElementType type = element_type_of(rows.type);
    type_before_append_ = type_;
    rows_before_append_ = rows_;
    if (rows_ == 0) {
        columns_ = rows.columns;
        type_ = type;
    }
    if (rows.rows == 0) return;
    if (part.is_on_device) arrays_->wait_for(rows.stream);
    // A device's rows that need converting would otherwise pass through the host.
    const bool stays_on_device = part.is_on_device && !part.rows.is_view_of(type) &&
                                 rows.rows * rows.columns * element_bytes(type) <= keeping.most_device_bytes;
    if ((keeping.copies || stays_on_device) && !part.read) {
        append_copy(part, keeping);
    } else {
        parts_.push_back(std::move(part));
    }
    type_ = common_type(type_, type);
    rows_ += rows.rows;
    if (rows.groups != nullptr) groups_.insert(groups_.end(), rows.groups, rows.groups + rows.rows);
}

void Table::append_copy(const Part& part, Keeping keeping) {
    // Narrower rows join the copy in its type, so that the table stays in one piece.
    const ElementType type = common_type(type_, element_type_of(part.rows.type));
    const int64_t bytes = columns_ * element_bytes(type);
    const auto fits_device = [&](int64_t rows) {
        return own_bytes(true) + rows * bytes <= keeping.most_device_bytes;
    };
    const auto grown = [&](const Part& last) {
        return last.rows.rows + std::max(part.rows.rows, last.rows.rows / 2);
    };
    const auto has_room = [&](const Part& last) { return last.rows.rows + part.rows.rows <= last.capacity; };

    Part* last = parts_.empty() || !parts_.back().memory ? nullptr : &parts_.back();
    if (last != nullptr && last->is_on_device &&
        !(part.is_on_device && (has_room(*last) || fits_device(grown(*last)))))
        last = nullptr;
    if (last != nullptr && has_room(*last) && last->rows.has_values_of(type)) {
        convert(part, {0, part.rows.rows}, type, last->memory.get() + last->rows.rows * bytes,
                last->is_on_device, keeping.threads);
        last->rows.rows += part.rows.rows;
        return;
    }

    const int64_t kept = last != nullptr ? last->rows.rows : 0;
    Part copy{.first_row = rows_ - kept, .capacity = last != nullptr ? grown(*last) : part.rows.rows};
    copy.is_on_device =
        last != nullptr ? last->is_on_device : part.is_on_device && fits_device(copy.capacity);
    copy.memory = copy.is_on_device ? arrays_->allocate(copy.capacity * bytes)
                                    : Buffer(allocate_aligned(copy.capacity * bytes), FreeAligned{});
    copy.rows = adjacent(copy.memory.get(), kept + part.rows.rows, columns_, type_of(type));
    convert(part, {0, part.rows.rows}, type, copy.memory.get() + kept * bytes, copy.is_on_device,
            keeping.threads);
    if (last != nullptr) {
        convert(*last, {0, kept}, type, copy.memory.get(), copy.is_on_device, keeping.threads);
        parts_.pop_back();
    }
    parts_.push_back(std::move(copy));
}

void Table::take_back(int64_t rows) {
    if (rows == 0) return;
    rows_ -= rows;
    if (!groups_.empty()) groups_.resize(rows_);
    parts_.back().rows.rows -= rows;
    if (parts_.back().rows.rows == 0) parts_.pop_back();
    // A copy that has been widened stays so, which changes no distance.
    type_ = parts_.empty() ? type_before_append_
                           : common_type(type_before_append_, element_type_of(parts_.back().rows.type));
}

void Table::convert(const Part& part, RowRange range, ElementType type, std::byte* out, bool to_device,
                    int threads) const {
    const int64_t bytes = columns_ * element_bytes(type);
    const int64_t piece_rows =
        std::min(range.size(), divide_up(converted_bytes, columns_ * bytes_of<double>));
    const auto in_pieces = [&](const auto& convert_piece) {
        for (int64_t begin = range.begin; begin < range.end; begin += piece_rows)
            convert_piece(RowRange{begin, std::min(begin + piece_rows, range.end)},
                          out + (begin - range.begin) * bytes);
    };

    if (part.read && part.rows.has_values_of(type)) {
        const std::scoped_lock lock(reading_);
        part.read(range.begin, range.size(), out);
    } else if (part.read) {
        const std::scoped_lock lock(reading_);
        std::vector<std::byte> stored(piece_rows * columns_ * type_bytes(part.rows.type));
        in_pieces([&](RowRange piece, std::byte* to) {
            part.read(piece.begin, piece.size(), stored.data());
            gather_rows(adjacent(stored.data(), piece.size(), columns_, part.rows.type), type, to, threads);
        });
    } else if (!part.is_on_device) {
        gather_rows(part.rows.slice(range), type, out, threads);
    } else if (part.rows.is_view_of(type)) {
        arrays_->copy(out, part.rows.slice(range).data, range.size() * bytes);
    } else if (to_device) {
        arrays_->gather(part.rows.slice(range), type, out);
    } else {
        const Buffer gathered = arrays_->allocate(piece_rows * bytes);
        in_pieces([&](RowRange piece, std::byte* to) {
            arrays_->gather(part.rows.slice(piece), type, gathered.get());
            arrays_->copy(to, gathered.get(), piece.size() * bytes);
        });
    }
    if (part.rows.type == Type::int64 || part.rows.type == Type::uint64) {
        in_pieces([&](RowRange piece, const std::byte* converted) {
            check_integers(part, piece, converted, to_device);
        });
    }
}

void Table::check_integers(const Part& part, RowRange range, const std::byte* converted,
                           bool is_on_device) const {
    std::span values(reinterpret_cast<const double*>(converted), range.size() * columns_);
    std::vector<double> on_host(is_on_device ? values.size() : 0);
    if (is_on_device) {
        arrays_->copy(on_host.data(), converted, std::ssize(std::as_bytes(values)));
        values = on_host;
    }
    const int64_t rounded =
        std::ranges::find_if(values, [](double value) { return std::isnan(value); }) - values.begin();
    if (rounded == std::ssize(values)) return;
    throw InputError(
        fmt::format("{} holds an integer in column {} that float64 would round. Subtract a common offset "
                    "from the column, or "
                    "convert the rows to float64 to accept the rounding.",
                    locate(part.first_row + range.begin + rounded / columns_), rounded % columns_));
}

void Table::read_into(RowRange range, ElementType type, std::byte* out, bool to_device, int threads) const {
    if (range.empty()) return;
    auto part = std::ranges::upper_bound(parts_, range.begin, {}, &Part::first_row) - 1;
    for (int64_t row = range.begin; row < range.end; ++part) {
        const int64_t end = std::min(range.end, part->first_row + part->rows.rows);
        convert(*part, {row - part->first_row, end - part->first_row}, type,
                out + (row - range.begin) * columns_ * element_bytes(type), to_device, threads);
        row = end;
    }
}

void Table::read(RowRange range, std::byte* out, int threads) const {
    read_into(range, type_, out, false, threads);
}

void Table::read_on_device(RowRange range, std::byte* out) const {
    read_into(range, type_, out, true, 1);
}

std::vector<std::byte> Table::read_as(RowRange range, ElementType type) const {
    std::vector<std::byte> rows(range.size() * columns_ * element_bytes(type));
    read_into(range, type, rows.data(), false, 1);
    return rows;
}

const std::byte* Table::view() const {
    return parts_.size() == 1 && parts_[0].rows.is_view_of(type_) ? parts_[0].rows.data : nullptr;
}

int64_t Table::scratch_bytes(int /*threads*/) const {
    return is_in_host_memory() ? 0 : converted_bytes;
}

std::string Table::locate(int64_t row) const {
    if (locate_) return locate_(row);
    if (rows_before_append_ == 0 || row < rows_before_append_) return fmt::format("{} {}", noun_, row);
    return fmt::format("row {} of those added ({} {})", row - rows_before_append_, noun_, row);
}

bool Table::is_in_host_memory() const {
    return std::ranges::none_of(parts_, [](const Part& part) { return part.read || part.is_on_device; });
}

bool Table::is_on_device() const {
    return !parts_.empty() && std::ranges::all_of(parts_, &Part::is_on_device);
}

int64_t Table::own_bytes(bool on_device) const {
    int64_t bytes = 0;
    for (const Part& part : parts_)
        bytes += part.is_on_device == on_device ? part.capacity * part.rows.row_stride : 0;
    return bytes;
}

}  // namespace knn
