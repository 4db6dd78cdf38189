#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "core/host_device.hpp"

namespace knn {

/// The types in which rows travel, in native byte order. Booleans travel as uint8, and integers of more
/// than 16 bits as float64.
enum class ElementType { uint8, int8, uint16, int16, float16, float32, float64 };

KNN_HOST_DEVICE constexpr int64_t element_bytes(ElementType type) {
    if (type == ElementType::float64) return 8;
    if (type == ElementType::float32) return 4;
    return type == ElementType::uint8 || type == ElementType::int8 ? 1 : 2;
}

std::string_view element_name(ElementType type);

/// A type that holds every value of both: their own if they agree, else float32 or float64.
ElementType common_type(ElementType a, ElementType b);

inline constexpr int64_t max_columns = int64_t{1} << 20;

/// The half-open interval [begin, end) of row numbers.
struct RowRange {
    int64_t begin = 0;
    int64_t end = 0;

    [[nodiscard]] constexpr int64_t size() const { return end - begin; }
    [[nodiscard]] constexpr bool empty() const { return end <= begin; }
    bool operator==(const RowRange&) const = default;
};

/// Where they lie apart, its size is negative.
constexpr RowRange intersection(RowRange a, RowRange b) {
    return {std::max(a.begin, b.begin), std::min(a.end, b.end)};
}

constexpr bool overlap(RowRange a, RowRange b) {
    return !intersection(a, b).empty();
}

/// Part `index` of `parts` contiguous parts whose sizes differ by at most one.
RowRange even_part(RowRange whole, int64_t parts, int64_t index);

/// Rows stored one after another, without padding. Owns nothing.
struct RowsView {
    const std::byte* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::float32;

    [[nodiscard]] KNN_HOST_DEVICE int64_t row_bytes() const { return columns * element_bytes(type); }
    [[nodiscard]] KNN_HOST_DEVICE int64_t bytes() const { return rows * row_bytes(); }
    [[nodiscard]] KNN_HOST_DEVICE const std::byte* row(int64_t index) const {
        return data + index * row_bytes();
    }
    [[nodiscard]] RowsView slice(RowRange range) const {
        return {row(range.begin), range.size(), columns, type};
    }
};

/// Converts out.size() elements, which need no alignment. Only float64 to float32 would round.
void widen(const std::byte* elements, ElementType type, std::span<double> out);
void widen(const std::byte* elements, ElementType type, std::span<float> out);

}  // namespace knn
