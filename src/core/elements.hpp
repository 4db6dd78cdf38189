#pragma once

// The C++ type behind each ElementType.

#include <cstring>

#include "core/rows.hpp"

namespace knn {

struct Float16 {
    uint16_t bits;

    KNN_HOST_DEVICE explicit operator float() const {
        const uint32_t sign = (bits & 0x8000U) << 16U;
        const uint32_t magnitude = bits & 0x7fffU;
        const bool is_finite = magnitude < 0x7c00U;
        const uint32_t wide_bits = sign | magnitude << 13U | (is_finite ? 0 : 0x7f800000U);
        float value = 0;
        std::memcpy(&value, &wide_bits, sizeof value);
        // The product moves the exponent from one bias to the other, and normalises subnormals.
        return is_finite ? value * 0x1p112F : value;
    }
    KNN_HOST_DEVICE explicit operator double() const { return static_cast<float>(*this); }
};

/// Calls `use` with a zero of the type.
template <typename Use>
KNN_HOST_DEVICE auto with_element_type(ElementType type, Use use) {
    switch (type) {
        case ElementType::uint8:
            return use(uint8_t{});
        case ElementType::int8:
            return use(int8_t{});
        case ElementType::uint16:
            return use(uint16_t{});
        case ElementType::int16:
            return use(int16_t{});
        case ElementType::float16:
            return use(Float16{});
        case ElementType::float32:
            return use(float{});
        default:
            return use(double{});
    }
}

}  // namespace knn
