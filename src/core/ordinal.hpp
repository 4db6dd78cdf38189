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

KNN_HOST_DEVICE inline float from_ordinal(int32_t ordinal) {
    const int32_t bits = ordinal < 0 ? ordinal ^ INT32_MAX : ordinal;
    float value = 0;
    std::memcpy(&value, &bits, sizeof value);
    return value;
}

}  // namespace knn
