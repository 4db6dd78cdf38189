#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>

namespace knn::cpu {

/// A step that visits each of `count` places once and spreads out from the start, like the golden angle.
inline int64_t scattering_step(int64_t count) {
    int64_t step = count * 618 / 1000;
    while (std::gcd(step, count) != 1) ++step;
    return step;
}

/// The k-th smallest, counting from 1. Bisection makes more passes than std::nth_element, but they vectorise
/// and have no branch to mispredict.
inline int32_t kth_smallest(std::span<const int32_t> values, int64_t k) {
    int32_t low = INT32_MAX;
    int32_t high = INT32_MIN;
    for (const int32_t value : values) {
        low = std::min(low, value);
        high = std::max(high, value);
    }
    // At least k values are at most `high`, and fewer than k are below `low`.
    while (low < high) {
        const int32_t middle = std::midpoint(low, high);
        int32_t count = 0;
        for (const int32_t value : values) count += value <= middle ? 1 : 0;
        if (count < k) {
            low = middle + 1;
        } else {
            high = middle;
            if (count == k) break;
        }
    }
    for (const int32_t value : values) low = std::max(low, value <= high ? value : INT32_MIN);
    return low;
}

}  // namespace knn::cpu
