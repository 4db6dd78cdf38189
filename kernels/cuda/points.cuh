#pragma once

// Reading stored rows as float64. A *team* of 16 threads reads one row, and each thread holds one of the
// distance's partial sums, so that the order of operations is the one in core/distance.hpp.

#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/cuda/layout.hpp"

namespace knn::cuda {

inline constexpr int team_threads = distance_lanes;
/// A team reads a strip of columns at a time, with all its loads in flight together.
inline constexpr int strip_values = 8;
inline constexpr int strip_columns = strip_values * team_threads;

__device__ inline int team_lane() {
    return static_cast<int>(threadIdx.x % team_threads);
}

__device__ inline int team_index() {
    return static_cast<int>(threadIdx.x / team_threads);
}

/// The value of the thread whose lane differs in the bits of `distance`. The whole team must call it.
__device__ inline double team_exchange(double value, int distance) {
    return __shfl_xor_sync(0xffffU << (threadIdx.x & team_threads), value, distance);
}

/// The fixed tree over a team's partial sums. combine() is commutative, so every thread gets the same bits.
__device__ inline double team_total(Metric metric, double partial) {
#pragma unroll
    for (int width = team_threads / 2; width > 0; width /= 2) {
        partial = combine(metric, partial, team_exchange(partial, width));
    }
    return partial;
}

/// This thread's columns of a strip: first_column + lane + 16 i. Zero beyond the row's end.
struct Strip {
    double values[strip_values];
};

__device__ inline int strip_column(int first_column, int i) {
    return first_column + team_lane() + i * team_threads;
}

template <typename Stored>
__device__ Strip load_strip_as(const std::byte* row, int columns, int first_column) {
    Stored stored[strip_values];
#pragma unroll
    for (int i = 0; i < strip_values; ++i) {
        const int column = strip_column(first_column, i);
        stored[i] = column < columns ? reinterpret_cast<const Stored*>(row)[column] : Stored{};
    }
    Strip strip;
#pragma unroll
    for (int i = 0; i < strip_values; ++i) {
        if constexpr (std::is_same_v<Stored, __half>) {
            strip.values[i] = __half2float(stored[i]);
        } else {
            strip.values[i] = stored[i];
        }
    }
    return strip;
}

__device__ inline Strip load_stored_strip(const RowsView& rows, int index, int first_column) {
    const std::byte* row = rows.row(index);
    const auto columns = static_cast<int>(rows.columns);
    switch (rows.type) {
        case ElementType::float32:
            return load_strip_as<float>(row, columns, first_column);
        case ElementType::float64:
            return load_strip_as<double>(row, columns, first_column);
        case ElementType::float16:
            return load_strip_as<__half>(row, columns, first_column);
        case ElementType::uint8:
            return load_strip_as<uint8_t>(row, columns, first_column);
        case ElementType::int8:
            return load_strip_as<int8_t>(row, columns, first_column);
        case ElementType::uint16:
            return load_strip_as<uint16_t>(row, columns, first_column);
        default:
            return load_strip_as<int16_t>(row, columns, first_column);
    }
}

/// A row as the distance sees it.
class Point {
public:
    __device__ Point(Metric metric, const Points& points, int index)
        : rows_(points.rows), index_(index), is_unit_(metric == Metric::cosine) {
        if (is_unit_) factors_ = points.unit_factors[index];
    }

    [[nodiscard]] __device__ Strip strip(int first_column) const {
        Strip strip = load_stored_strip(rows_, index_, first_column);
        if (is_unit_) {
            // The division takes a slow path for zero, which sparse rows and padding are full of.
#pragma unroll
            for (double& value : strip.values) value = value == 0 ? value : unit_component(value, factors_);
        }
        return strip;
    }

private:
    const RowsView& rows_;
    int index_;
    bool is_unit_;
    UnitFactors factors_{};
};

}  // namespace knn::cuda
