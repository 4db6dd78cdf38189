#include "backends/cpu/sketch.hpp"

#include <algorithm>
#include <numbers>
#include <numeric>
#include <vector>

#include "core/parallel.hpp"

namespace knn::cpu {
namespace {

/// The sample has so many rows an axis, and then some to try the axes on.
constexpr int64_t sampled_per_axis = 4;
constexpr int64_t trial_rows = 32;
static_assert(Sketch::main_axes <= column_multiple);

/// Rows from all over `rows`, rounded and without their scales, so that outliers weigh no more than others.
AlignedArray<int16_t> short_sample(const Kernels& kernels, Metric metric, const Frame& frame, RowsView rows,
                                   int64_t count) {
    const int64_t stride = round_up(rows.columns, short_multiple);
    AlignedArray<int16_t> sample(count * stride);
    std::vector<double> coordinates(frame.centre.size());
    for (int64_t i = 0; i < count; ++i) {
        // This prime spreads any stretch of the sample over all the rows.
        const int64_t row = i * 331 % count * rows.rows / count;
        UnitFactors factors{};
        std::ranges::fill(coordinates, 0);
        if (kernels.inspect(metric, rows, row, factors)) {
            kernels.load({metric, rows.slice({row, row + 1}), &factors}, 0, coordinates.data());
            kernels.to_frame(coordinates, frame.centre.data(), frame.scale);
        }
        kernels.shorts.round(metric, coordinates, &sample[i * stride]);
    }
    return sample;
}

double dot_of(std::span<const double> a, std::span<const double> b) {
    return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

/// Gram-Schmidt. It ends at the first vector that the earlier ones span, and returns their number.
int64_t orthonormalise(std::span<double> vectors, int64_t columns, int threads) {
    const int64_t count = std::ssize(vectors) / columns;
    const auto vector_of = [&](int64_t i) { return vectors.subspan(i * columns, columns); };
    const double negligible = 0x1p-50 * dot_of(vectors, vectors) / static_cast<double>(count);
    for (int64_t done = 0; done < count; ++done) {
        const std::span<double> axis = vector_of(done);
        const double left = dot_of(axis, axis);
        if (left <= negligible) return done;
        for (double& value : axis) value /= std::sqrt(left);
        parallel_for(threads, threads, [&](int64_t part, int /*thread*/) {
            const RowRange later = even_part({done + 1, count}, threads, part);
            for (int64_t i = later.begin; i < later.end; ++i) {
                const std::span<double> vector = vector_of(i);
                const double along = dot_of(vector, axis);
                for (int64_t column = 0; column < columns; ++column) vector[column] -= along * axis[column];
            }
        });
    }
    return count;
}

/// Turns the axes within their span, by butterflies. The first few hold most of the variance, and would
/// otherwise set a coarse scale for the bytes of all.
void mix(std::span<double> vectors, size_t columns) {
    for (size_t step = columns; step < vectors.size(); step *= 2) {
        for (size_t first = 0; first + step < vectors.size(); first += 2 * step) {
            for (size_t i = first; i < std::min(first + step, vectors.size() - step); ++i) {
                const double sum = (vectors[i] + vectors[i + step]) / std::numbers::sqrt2;
                vectors[i + step] = (vectors[i] - vectors[i + step]) / std::numbers::sqrt2;
                vectors[i] = sum;
            }
        }
    }
}

}  // namespace

int64_t Sketch::axes_for(int64_t columns) {
    return std::min(round_up(divide_up(columns, 3), column_multiple), max_axes);
}

int64_t Sketch::bytes(int64_t columns) {
    const int64_t axes = axes_for(columns);
    return round_up(columns, short_multiple) *
           (((sampled_per_axis + 1) * axes + main_axes + trial_rows) * bytes_of<int16_t> +
            (axes + 1) * bytes_of<double>);
}

Sketch::Sketch(const Kernels& kernels, Metric metric, const Frame& frame, RowsView rows, int threads)
    : kernels_(&kernels.shorts),
      axes_(axes_for(rows.columns)),
      stride_(round_up(rows.columns, short_multiple)),
      directions_((axes_ + main_axes) * stride_) {
    const int64_t sampled = sampled_per_axis * axes_;
    const AlignedArray<int16_t> sample = short_sample(kernels, metric, frame, rows, sampled + trial_rows);
    const auto dot = [&](int64_t a, int64_t b) {
        return static_cast<double>(kernels_->dot(&sample[a * stride_], &sample[b * stride_], stride_));
    };

    // One step of subspace iteration, from sums of the sample's rows. A second gains next to nothing.
    std::vector<double> vectors(axes_ * stride_);
    const auto vector_of = [&](int64_t axis) { return std::span(vectors).subspan(axis * stride_, stride_); };
    parallel_for(threads, axes_, [&](int64_t axis, int /*thread*/) {
        for (int64_t row = 0; row < sampled; ++row) {
            double weight = 0;
            for (int64_t seed = axis; seed < sampled; seed += axes_) weight += dot(seed, row);
            kernels_->add(weight, &sample[row * stride_], vector_of(axis));
        }
    });
    const int64_t rank = orthonormalise(vectors, stride_, threads);
    std::ranges::fill(std::span(vectors).subspan(rank * stride_), 0);
    // All need the same scale. Truncated, none is longer than ShortKernels::dot allows.
    const auto to_short = [](double value) { return static_cast<int16_t>(value * INT16_MAX); };
    std::ranges::transform(std::span(vectors).first(main_axes * stride_), &directions_[axes_ * stride_],
                           to_short);
    mix(std::span(vectors).first(rank * stride_), stride_);
    std::ranges::transform(vectors, directions_.data(), to_short);
    measure_stretch();

    double kept = 0;
    double whole = 0;
    for (int64_t row = sampled; row < sampled + trial_rows; row += 4) {
        const int16_t* first = &sample[row * stride_];
        for (const Coordinates& sketched :
             project({first, first + stride_, first + 2 * stride_, first + 3 * stride_}))
            kept += dot_of(sketched, sketched);
    }
    for (int64_t row = sampled; row < sampled + trial_rows; ++row) whole += dot(row, row);
    kept_share_ = kept / std::max(whole, 1.0);
}

/// By Gershgorin's theorem, no eigenvalue of the directions' Gram matrix exceeds its greatest sum of
/// magnitudes in a row. So the bound does not rest on their being orthogonal.
void Sketch::measure_stretch() {
    int64_t greatest = 1;
    for (int64_t a = 0; a < axes_; ++a) {
        int64_t sum = 0;
        for (int64_t b = 0; b < axes_; ++b)
            sum += std::abs(kernels_->dot(&directions_[a * stride_], &directions_[b * stride_], stride_));
        greatest = std::max(greatest, sum);
    }
    scale_ = (1 - 0x1p-30) / std::sqrt(static_cast<double>(greatest));
}

Four<Sketch::Coordinates> Sketch::project(const Four<const int16_t*>& rows) const {
    Four<Coordinates> projected{};
    for (int64_t axis = 0; axis < axes_; ++axis) {
        const Four<int32_t> dots = kernels_->dots(&directions_[axis * stride_], rows, stride_);
        for (size_t i = 0; i < rows.size(); ++i) projected[i][axis] = dots[i] * scale_;
    }
    return projected;
}

void Sketch::locate(const int16_t* row, float scale, std::span<double, main_axes> out) const {
    for (int64_t axis = 0; axis < main_axes; ++axis)
        out[axis] = kernels_->dot(row, &directions_[(axes_ + axis) * stride_], stride_) * double{scale};
}

}  // namespace knn::cpu
