#include "tests/support/table.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace knn::test {
namespace {

template <typename Stored>
void store(std::byte* out, Stored value) {
    std::memcpy(out, &value, sizeof value);
}

template <typename Integer>
void store_clamped(std::byte* out, double value) {
    using Limits = std::numeric_limits<Integer>;
    store(out, static_cast<Integer>(std::clamp<double>(std::rint(value), Limits::min(), Limits::max())));
}

}  // namespace

uint16_t to_float16(double value) {
    if (std::isnan(value)) return 0x7e00;
    const double magnitude = std::min(std::fabs(value), 65536.0);
    const int exponent = std::ilogb(std::max(magnitude, 0x1p-14));
    // The leading bit, and any carry out of the fraction, add to the exponent's field.
    const int bits =
        (exponent + 14) * 1024 + static_cast<int>(std::rint(std::ldexp(magnitude, 10 - exponent)));
    return static_cast<uint16_t>(bits + (std::signbit(value) ? 0x8000 : 0));
}

Table::Table(ElementType type, int64_t rows, int64_t columns,
             const std::function<double(int64_t, int64_t)>& value)
    : bytes_(rows * columns * element_bytes(type)), rows_(rows), columns_(columns), type_(type) {
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t column = 0; column < columns; ++column) set(row, column, value(row, column));
    }
}

Table::Table(ElementType type, std::initializer_list<std::vector<double>> rows)
    : Table(type, std::ssize(rows), std::ssize(*rows.begin()),
            [&](int64_t row, int64_t column) { return rows.begin()[row].at(column); }) {}

Table Table::slice(RowRange range) const {
    Table part;
    part.bytes_.assign(view().row(range.begin), view().row(range.end));
    part.rows_ = range.size();
    part.columns_ = columns_;
    part.type_ = type_;
    return part;
}

double Table::at(int64_t row, int64_t column) const {
    double value = 0;
    widen(view().row(row) + column * element_bytes(type_), type_, std::span(&value, 1));
    return value;
}

void Table::set(int64_t row, int64_t column, double value) {
    std::byte* out = &bytes_[(row * columns_ + column) * element_bytes(type_)];
    switch (type_) {
        case ElementType::uint8:
            return store_clamped<uint8_t>(out, value);
        case ElementType::int8:
            return store_clamped<int8_t>(out, value);
        case ElementType::uint16:
            return store_clamped<uint16_t>(out, value);
        case ElementType::int16:
            return store_clamped<int16_t>(out, value);
        case ElementType::float16:
            return store(out, to_float16(value));
        case ElementType::float32:
            return store(out, static_cast<float>(value));
        case ElementType::float64:
            return store(out, value);
    }
}

}  // namespace knn::test
