#pragma once

#include <cstdint>
#include <cstring>

#include "core/host_device.hpp"

namespace knn {

/// An integer that sorts as `value` does.
KNN_HOST_DEVICE inline int32_t to_ordinal(float value) {
    int32_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

/// Sorts as `value` does, or ties. It keeps the whole range of float64, and 21 bits of its precision.
KNN_HOST_DEVICE inline int32_t coarse_ordinal(double value) {
    int64_t bits = 0;
    std::memcpy(&bits, &value, sizeof bits);
    const auto high = static_cast<int32_t>(bits >> 32);
    return high < 0 ? high ^ INT32_MAX : high;
}

/// Keeps the order.
KNN_HOST_DEVICE inline uint32_t to_unsigned(int32_t ordinal) {
    return static_cast<uint32_t>(ordinal) ^ 0x80000000U;
}

KNN_HOST_DEVICE inline float from_ordinal(int32_t ordinal) {
    const int32_t bits = ordinal < 0 ? ordinal ^ INT32_MAX : ordinal;
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

}  // namespace knn
