#include "core/rows.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/elements.hpp"

namespace knn {
namespace {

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
    with_element_type(type, [&](auto zero) { convert<decltype(zero)>(elements, out); });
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
