#pragma once

// A caller's array, of any type and strides, and how it becomes rows that a back end takes.

#include <cmath>
#include <cstring>

#include "core/elements.hpp"
#include "knn/rows.hpp"

namespace knn {

KNN_HOST_DEVICE constexpr int64_t type_bytes(Type type) {
    if (type <= Type::int8) return 1;
    if (type == Type::uint64 || type == Type::int64 || type == Type::float64) return 8;
    return type == Type::uint32 || type == Type::int32 || type == Type::float32 ? 4 : 2;
}

/// The narrowest type that holds its values, as far as any does.
KNN_HOST_DEVICE constexpr ElementType element_type_of(Type type) {
    if (type <= Type::uint8) return ElementType::uint8;
    if (type == Type::int8) return ElementType::int8;
    if (type == Type::uint16) return ElementType::uint16;
    if (type == Type::int16) return ElementType::int16;
    if (type == Type::float16) return ElementType::float16;
    return type == Type::bfloat16 || type == Type::float32 ? ElementType::float32 : ElementType::float64;
}

constexpr Type type_of(ElementType type) {
    constexpr Type types[] = {Type::uint8,   Type::int8,    Type::uint16, Type::int16,
                              Type::float16, Type::float32, Type::float64};
    return types[static_cast<int>(type)];
}

/// The values need no alignment, and the strides are in bytes.
struct StridedRows {
    const std::byte* data = nullptr;
    int64_t rows = 0;
    int64_t columns = 0;
    Type type = Type::float32;
    int64_t row_stride = 0;
    int64_t column_stride = 0;

    [[nodiscard]] StridedRows slice(RowRange range) const {
        return {data + range.begin * row_stride, range.size(), columns, type, row_stride, column_stride};
    }

    /// Whether each value is already one of `target`.
    [[nodiscard]] KNN_HOST_DEVICE bool has_values_of(ElementType target) const {
        return element_type_of(type) == target && type_bytes(type) == element_bytes(target) &&
               (target != ElementType::float64 || type == Type::float64);
    }

    /// Whether a RowsView of `target` describes it as it lies.
    [[nodiscard]] bool is_view_of(ElementType target) const {
        const int64_t bytes = type_bytes(type);
        return has_values_of(target) && (columns == 1 || column_stride == bytes) &&
               (rows <= 1 || row_stride == columns * bytes) && reinterpret_cast<uintptr_t>(data) % bytes == 0;
    }

    /// Writes one value to `out`. `target` is the values' own type, or a floating-point one that holds them.
    /// An integer that float64 would round becomes NaN, which a search refuses.
    KNN_HOST_DEVICE void copy_value(int64_t row, int64_t column, ElementType target, std::byte* out) const {
        const std::byte* from = data + row * row_stride + column * column_stride;
        if (has_values_of(target)) {
            with_element_type(target, [&](auto zero) { std::memcpy(out, from, sizeof zero); });
        } else if (target == ElementType::float32) {
            *reinterpret_cast<float*>(out) = static_cast<float>(value_at(from));
        } else {
            *reinterpret_cast<double*>(out) = value_at(from);
        }
    }

private:
    template <typename Value>
    KNN_HOST_DEVICE static Value load(const std::byte* from) {
        Value value{};
        std::memcpy(&value, from, sizeof value);
        return value;
    }

    template <typename Integer>
    KNN_HOST_DEVICE static double exactly(Integer whole, double beyond) {
        const auto value = static_cast<double>(whole);
        return value < beyond && static_cast<Integer>(value) == whole ? value : NAN;
    }

    [[nodiscard]] KNN_HOST_DEVICE double value_at(const std::byte* from) const {
        if (type == Type::uint32) return load<uint32_t>(from);
        if (type == Type::int32) return load<int32_t>(from);
        if (type == Type::uint64) return exactly(load<uint64_t>(from), 0x1p64);
        if (type == Type::int64) return exactly(load<int64_t>(from), 0x1p63);
        if (type == Type::bfloat16) {
            const uint32_t bits = uint32_t{load<uint16_t>(from)} << 16U;
            return load<float>(reinterpret_cast<const std::byte*>(&bits));
        }
        return with_element_type(element_type_of(type),
                                 [&](auto zero) { return static_cast<double>(load<decltype(zero)>(from)); });
    }
};

/// Lays host rows out as a RowsView of `target`, which is as for StridedRows::copy_value().
void gather_rows(StridedRows rows, ElementType target, std::byte* out, int threads);

}  // namespace knn
