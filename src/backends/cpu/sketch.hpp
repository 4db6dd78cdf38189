#pragma once

#include "core/buffer.hpp"
#include "core/frame.hpp"
#include "kernels/cpu/kernels.hpp"

namespace knn::cpu {

/// A linear map onto a few axes along which a sample of rows is spread most widely. It lengthens no vector,
/// so two rows are at least as far apart as their sketches. docs/exactness.md has the bound.
class Sketch {
public:
    static constexpr int64_t max_axes = 192;
    /// Those along which the sample is spread most widely of all.
    static constexpr int64_t main_axes = 16;

    /// A multiple of column_multiple.
    static int64_t axes_for(int64_t columns);
    /// While it is being made.
    static int64_t bytes(int64_t columns);

    /// Takes its sample from `rows`, which may be invalid. The frame's centre is padded like coordinates.
    Sketch(const Kernels& kernels, Metric metric, const Frame& frame, RowsView rows, int threads);

    /// Of the squared lengths of rows that were not in the sample.
    [[nodiscard]] double kept_share() const { return kept_share_; }

    using Coordinates = std::array<double, max_axes>;

    /// A coordinate an axis, for each of these rows from ShortKernels::round, and then zeros. Several rows at
    /// a time, since the map does not fit the first cache.
    [[nodiscard]] Four<Coordinates> project(const Four<const int16_t*>& rows) const;
    /// Where a row of that scale lies along the main axes: roughly, and in any unit.
    void locate(const int16_t* row, float scale, std::span<double, main_axes> out) const;

private:
    void measure_stretch();

    const ShortKernels* kernels_;
    int64_t axes_;
    /// Of a row or an axis.
    int64_t stride_;
    /// The main axes follow those of the map.
    AlignedArray<int16_t> directions_;
    /// The map is this times the directions.
    double scale_ = 0;
    double kept_share_ = 0;
};

}  // namespace knn::cpu
