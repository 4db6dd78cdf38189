#pragma once

// The great-circle distance, from the four operations and the square root alone: a library's sine differs
// from one machine to the next. Rows are unit vectors, and like distance.hpp this fixes every bit of a stored
// result.

#include <array>
#include <cmath>

#include "core/host_device.hpp"

namespace knn {

inline constexpr double radians_per_degree = 0x1.1df46a2529d39p-6;
inline constexpr double degrees_per_radian = 0x1.ca5dc1a63c1f8p+5;

/// The squared chord of a right angle. Up to here it is the key itself.
inline constexpr double right_angle_key = 2;

/// The key of two points more than a right angle apart. Their chord says little near the antipode, so it
/// comes from the squared length of their sum. It is never below the squared chord, so what bounds that from
/// below bounds it too.
KNN_HOST_DEVICE inline double far_key(double squared_chord, double x_sum, double y_sum, double z_sum) {
    const double squared_sum = x_sum * x_sum + y_sum * y_sum + z_sum * z_sum;
    return std::fmax(squared_chord, 4 / std::fmax(squared_sum, 1e-300));
}

/// In degrees, for a squared chord of up to 2: twice the arc sine of half the chord. Every term of the series
/// is positive, so no rounding can make a longer chord give a smaller angle.
KNN_HOST_DEVICE inline double angle_of_chord(double squared_chord) {
    double sum = 1;
    KNN_UNROLL_ON_DEVICE
    for (int n = 48; n > 0; --n)
        sum = 1 + sum * squared_chord * ((2.0 * n - 1) * (2 * n - 1) / (8 * n * (2 * n + 1)));
    return std::fmin(std::sqrt(squared_chord) * sum * degrees_per_radian, 90.0);
}

KNN_HOST_DEVICE inline double angle_of_key(double key) {
    if (key <= right_angle_key) return angle_of_chord(key);
    return std::isinf(key) ? key : 180 - angle_of_chord(4 / key);
}

/// Of an angle in degrees. Multiples of 90 give exact values.
inline std::array<double, 2> cosine_and_sine(double degrees) {
    // The reduction to within 45° of an axis is exact.
    const double turn = std::fmod(degrees, 360.0);
    const double quarters = std::round(turn / 90);
    const double x = (turn - 90 * quarters) * radians_per_degree;
    double cosine = 1;
    double sine = 1;
    for (int n = 18; n > 0; n -= 2) {
        cosine = 1 - cosine * (x * x) * (1.0 / (n * (n - 1)));
        sine = 1 - sine * (x * x) * (1.0 / (n * (n + 1)));
    }
    sine *= x;
    const std::array<std::array<double, 2>, 4> turned{
        {{cosine, sine}, {-sine, cosine}, {-cosine, -sine}, {sine, -cosine}}};
    return turned.at((static_cast<int>(quarters) + 4) % 4);
}

/// Both are finite, and in degrees.
inline std::array<double, 3> point_on_sphere(double longitude, double latitude) {
    const auto [along, across] = cosine_and_sine(longitude);
    const auto [radius, height] = cosine_and_sine(latitude);
    return {radius * along, radius * across, height};
}

}  // namespace knn
