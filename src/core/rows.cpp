#include "core/rows.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

namespace knn {
namespace {

struct Float16 {
    uint16_t bits;

    explicit operator float() const {
        const uint32_t sign = (bits & 0x8000U) << 16U;
        const uint32_t magnitude = bits & 0x7fffU;
        if (magnitude >= 0x7c00U) return std::bit_cast<float>(sign | 0x7f800000U | magnitude << 13U);
        // The product moves the exponent from one bias to the other, and normalises subnormals.
        return std::bit_cast<float>(sign | magnitude << 13U) * 0x1p112F;
    }
    explicit operator double() const { return static_cast<float>(*this); }
};

template <typename Stored, typename Real>
void convert(const std::byte* elements, std::span<Real> out) {
    for (size_t i = 0; i < out.size(); ++i) {
        Stored value{};
        std::memcpy(&value, elements + i * sizeof value, sizeof value);
        out[i] = static_cast<Real>(value);
    }
}

template <typename Real>
void convert_any(const std::byte* elements, ElementType type, std::span<Real> out) {
    switch (type) {
        case ElementType::uint8:
            return convert<uint8_t>(elements, out);
        case ElementType::int8:
            return convert<int8_t>(elements, out);
        case ElementType::uint16:
            return convert<uint16_t>(elements, out);
        case ElementType::int16:
            return convert<int16_t>(elements, out);
        case ElementType::float16:
            return convert<Float16>(elements, out);
        case ElementType::float32:
            return convert<float>(elements, out);
        case ElementType::float64:
            return convert<double>(elements, out);
    }
}

}  // namespace

std::string_view element_name(ElementType type) {
    constexpr std::array names{"uint8", "int8", "uint16", "int16", "float16", "float32", "float64"};
    return names.at(static_cast<size_t>(type));
}

ElementType common_type(ElementType a, ElementType b) {
    if (a == b) return a;
    return a == ElementType::float64 || b == ElementType::float64 ? ElementType::float64
                                                                  : ElementType::float32;
}

RowRange even_part(RowRange whole, int64_t parts, int64_t index) {
    const auto edge = [&](int64_t part) {
        return whole.begin + whole.size() / parts * part + std::min(part, whole.size() % parts);
    };
    return {edge(index), edge(index + 1)};
}

void widen(const std::byte* elements, ElementType type, std::span<double> out) {
    convert_any(elements, type, out);
}

void widen(const std::byte* elements, ElementType type, std::span<float> out) {
    convert_any(elements, type, out);
}

}  // namespace knn
