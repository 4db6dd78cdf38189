#pragma once

// The one definition of the distance. Every back end performs exactly these float64 operations in exactly
// this order, so a change here changes stored results and needs a new format version.
//
//   1. Under cosine, each value is first replaced by unit_component(). In a periodic column, each is replaced
//      by wrapped(), and step 2 takes nearest_image() of their difference in place of the difference.
//   2. Column j goes by accumulate() into partial sum j % distance_lanes. Sums start at +0, and columns
//      arrive in ascending order. A column that is zero on both sides changes no key, so padding is free.
//   3. For width = 8, 4, 2, 1: partial[i] = combine(partial[i], partial[i + width]), for i < width.
//   4. key_of_total(partial[0]) is the key by which rows are ordered. On the sphere, far_key() replaces a
//   large one.
//   5. distance_of_key() is what the result file stores.

#include <bit>
#include <cmath>
#include <cstdint>

#include "core/host_device.hpp"
#include "core/metric.hpp"
#include "core/sphere.hpp"

namespace knn {

inline constexpr int distance_lanes = 16;

/// Larger values could overflow a sum of squares over max_columns.
inline constexpr double max_magnitude = 1e150;

/// Of two values of uint8.
KNN_HOST_DEVICE inline int differing_bits(double a, double b) {
    const unsigned bits = static_cast<unsigned>(a) ^ static_cast<unsigned>(b);
#ifdef __CUDA_ARCH__
    return __popc(bits);
#else
    return std::popcount(bits);
#endif
}

/// Under hamming every sum is a whole number below 2^24, so any order of summing gives the same key.
KNN_HOST_DEVICE inline double accumulate(Metric metric, double partial, double query, double train) {
    if (metric == Metric::hamming) return partial + differing_bits(query, train);
    if (metric == Metric::inner_product) return std::fma(query, train, partial);
    const double difference = query - train;
    if (metric == Metric::manhattan) return partial + std::fabs(difference);
    if (metric == Metric::chebyshev) return std::fmax(partial, std::fabs(difference));
    return std::fma(difference, difference, partial);
}

/// Exact, and the value itself unless that is a whole period or more from zero. A period of 0 is an open
/// column.
KNN_HOST_DEVICE inline double wrapped(double value, double period) {
    return period == 0 || std::fabs(value) < period ? value : std::fmod(value, period);
}

/// How far the difference of two wrapped() values is from a multiple of the period. It adds no rounding: a
/// subtraction whose result is used has operands within a factor of two, or a zero.
KNN_HOST_DEVICE inline double nearest_image(double difference, double period) {
    const double direct = std::fabs(difference);
    const double once = std::fabs(direct - period);
    const double twice = std::fabs(direct - 2 * period);
    const double around = once < twice ? once : twice;
    return around < direct ? around : direct;
}

KNN_HOST_DEVICE inline double combine(Metric metric, double a, double b) {
    return metric == Metric::chebyshev ? std::fmax(a, b) : a + b;
}

/// Never −0: subtracting either zero from +0 gives +0.
KNN_HOST_DEVICE inline double key_of_total(Metric metric, double total) {
    if (metric == Metric::inner_product) return 0.0 - total;
    return metric == Metric::cosine ? 0.5 * total : total;
}

KNN_HOST_DEVICE inline double distance_of_key(Metric metric, double key) {
    if (metric == Metric::great_circle) return angle_of_key(key);
    return metric == Metric::euclidean ? std::sqrt(key) : key;
}

/// The power of two that brings a row's largest magnitude into [1/2, 1), capped at 2^1000. 1 for zero.
KNN_HOST_DEVICE inline double unit_scale(double largest_magnitude) {
    int exponent = 0;
    std::frexp(largest_magnitude, &exponent);
    return std::ldexp(1.0, exponent < -1000 ? 1000 : -exponent);
}

/// How a row becomes a unit vector. `scale` is unit_scale(); `norm` is the root of the scaled row's dot
/// product with itself, summed by steps 2 and 3.
struct UnitFactors {
    double scale;
    double norm;
};

KNN_HOST_DEVICE inline double unit_component(double value, UnitFactors factors) {
    return value * factors.scale / factors.norm;
}

}  // namespace knn
