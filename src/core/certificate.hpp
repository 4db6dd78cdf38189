#pragma once

// The certificate: what a filter's low-precision score proves about a pair's float64 key.
// docs/exactness.md has the proof, in the same names.
//
// A point p (a unit vector under cosine) has the frame coordinates b = (p − centre) · frame scale. A back
// end rounds b in any way it likes to b' = scale · (stored numbers), and measures what that lost.
// Inner-product queries are not centred: their b is p · KeyMap::query_scale.
// Under hamming the frame changes nothing and neither does rounding: the score is minus the bit count, with
// no error, and the formulas are those of Manhattan.
//
// A pair's *level* is an increasing function of its key, in frame units. score_bounds() encloses the level;
// so the k-th smallest upper bound, or level_of_key() of a k-th best key, is a *threshold*; and a pair may be
// dropped when its lower bound is above the threshold, or its accumulator is below cut(). Write both tests
// so that ties and NaN keep the pair.

#include <cmath>
#include <cstdint>

#include "core/distance.hpp"

namespace knn {

/// What a filter accumulates. A higher score is always nearer.
enum class Score {
    dot,                 ///< q'·x', for the Euclidean metrics, cosine and inner product
    negated_difference,  ///< −Σ(q' − x')², −Σ|q' − x'|, −max|q' − x'| or −bits; not for inner product
};

/// Covers the float32 roundings in one formula below: 16 units of round-off.
inline constexpr float rounding_slack = 0x1p-20F;
inline constexpr float slack_above = 1 + rounding_slack;
inline constexpr float slack_below = 1 - rounding_slack;
/// Covers float32 underflow, flushed or gradual, in a score and in these formulas.
inline constexpr float underflow_slack = 0x1p-100F;
/// A row with a coordinate beyond this must be rounded to all zeros. No score can then overflow.
inline constexpr double max_coordinate = 0x1p40;
/// The range of RoundedRow::scale.
inline constexpr float min_row_scale = 0x1p-60F;
inline constexpr float max_row_scale = 0x1p50F;

struct Certificate {
    Metric metric;
    Score score;
    /// Bounds a score's accumulation error, as a share of |q'||x'| (dot) or of the score itself (difference).
    float error;

    [[nodiscard]] KNN_HOST_DEVICE bool is_inner_product() const { return metric == Metric::inner_product; }
    /// Whether the key is a sum of squares.
    [[nodiscard]] KNN_HOST_DEVICE bool is_squared() const { return sums_squares(metric); }
    [[nodiscard]] KNN_HOST_DEVICE float total_error() const { return error + rounding_slack; }
};

/// Certificate::error for float32 arithmetic that rounds to nearest, in any order. Integer sums have none.
constexpr float float32_error(int64_t columns) {
    return static_cast<float>(columns + 4) * 0x1p-23F;
}

/// Certificate::error for float16 tensor cores, which truncate. This is a model; test it on the device.
constexpr float tensor_core_error(int64_t columns) {
    const int64_t padded_columns = (columns + 15) / 16 * 16;
    return static_cast<float>(padded_columns) * 0x1p-22F;
}

/// A float32 that is not below `value`. NaN becomes infinity.
KNN_HOST_DEVICE inline float float_above(double value) {
    if (!(value < 0x1p127)) return INFINITY;
    if (value < -0x1p127) return -0x1p127F;
    return static_cast<float>(value + std::fabs(value) * 0x1p-22 + 0x1p-120);
}

/// What the certificate needs to know of a rounded row.
struct alignas(16) RoundedRow {
    float squared_norm;  ///< |b'|²
    float residual;      ///< at least |b − b'| in the metric's norm; positive, and maybe infinite
    float scale;         ///< b' = scale · stored numbers. 1 where those are float32, which can underflow
    float margin;        ///< for a query, key_margin(); 0 for a training row
};

/// Every row under hamming, on either side.
KNN_HOST_DEVICE constexpr RoundedRow row_of_bits() {
    return {0, 0x1p-60F, 1, 0};
}

/// Measures a rounding, in any order of columns and in any number of parts.
struct RoundingMeter {
    double lost = 0;  ///< of b − b': the sum of squares, or for Manhattan and Chebyshev the norm
    double squared_norm = 0;

    KNN_HOST_DEVICE void add(Metric metric, double coordinate, double rounded) {
        lost = accumulate(metric == Metric::inner_product ? Metric::euclidean : metric, lost, coordinate,
                          rounded);
        squared_norm = std::fma(rounded, rounded, squared_norm);
    }

    KNN_HOST_DEVICE void merge(Metric metric, RoundingMeter other) {
        lost = combine(metric, lost, other.lost);
        squared_norm += other.squared_norm;
    }

    [[nodiscard]] KNN_HOST_DEVICE RoundedRow finish(Metric metric, float scale) const {
        if (metric == Metric::hamming) return row_of_bits();
        const bool is_norm = metric == Metric::manhattan || metric == Metric::chebyshev;
        // b itself is off by 2^-53 of each coordinate; a sum of magnitudes is at most 2^10 times the length.
        const double centring = std::sqrt(squared_norm) * (metric == Metric::manhattan ? 0x1p-42 : 0x1p-52);
        const double residual = (is_norm ? lost : std::sqrt(lost)) * (1 + 0x1p-30) + centring + 0x1p-60;
        return {static_cast<float>(squared_norm), float_above(residual), scale, 0};
    }
};

/// A query's map from keys to levels. Only inner product needs more than the defaults.
struct KeyMap {
    double query_scale = 1;  ///< unit_scale() of the query's largest magnitude
    double shift = 0;        ///< q·centre, summed in float64 in any order
};

/// The part of the float64 formula's own error that is not relative to the level, in frame units.
/// `shift_magnitude` is Σ|q_j · centre_j|, and matters to inner product alone.
KNN_HOST_DEVICE inline float key_margin(Metric metric, int64_t columns, double frame_scale, KeyMap map,
                                        double shift_magnitude) {
    const auto terms = static_cast<double>(columns + 2);
    if (metric == Metric::manhattan || metric == Metric::chebyshev || metric == Metric::hamming) return 0;
    if (metric != Metric::inner_product) return float_above(std::sqrt(terms) * 0x1p-536 * frame_scale);
    return float_above(terms * (shift_magnitude * 0x1p-51 + 0x1p-1072) * map.query_scale * frame_scale);
}

/// At least the level of `key`. Infinity for the key of no_neighbor().
KNN_HOST_DEVICE inline float level_of_key(Certificate certificate, double frame_scale, KeyMap map,
                                          double key) {
    if (certificate.is_inner_product()) return float_above((key + map.shift) * map.query_scale * frame_scale);
    if (certificate.metric == Metric::cosine) key *= 2;
    return float_above((certificate.is_squared() ? std::sqrt(key) : key) * frame_scale);
}

struct alignas(8) LevelBounds {
    float lower;
    float upper;
};

namespace detail {

/// At least |b'|, even where the square has underflowed.
KNN_HOST_DEVICE inline float length(RoundedRow row) {
    return sqrtf(row.squared_norm + 0x1p-120F) * slack_above;
}

}  // namespace detail

/// Encloses a pair's level. `accumulator` is the score of the stored numbers, without their scales.
KNN_HOST_DEVICE inline LevelBounds score_bounds(Certificate certificate, RoundedRow query, RoundedRow train,
                                                float accumulator) {
    const float score = accumulator * (query.scale * train.scale);
    const float error = certificate.total_error();
    if (certificate.is_inner_product()) {
        const float length = detail::length(query);
        const float doubt = ((length + query.residual) * train.residual +
                             (query.residual + error * length) * detail::length(train) + query.margin) *
                                slack_above +
                            underflow_slack;
        return {-score - doubt, -score + doubt};
    }
    const float norms = query.squared_norm + train.squared_norm;
    const bool by_dot = certificate.score == Score::dot;
    const float estimate = by_dot ? norms - 2 * score : -score;
    const float doubt = (by_dot ? error * norms : 2 * error * estimate) + 2 * underflow_slack;
    float near = fmaxf(estimate - doubt, 0);
    float far = estimate + doubt;
    if (certificate.is_squared()) {
        near = sqrtf(near);
        far = sqrtf(far);
    }
    const float residuals = (query.residual + query.margin + train.residual) * slack_above;
    return {near * slack_below - residuals, far * slack_above + residuals};
}

/// One side's share of cut(). The weights are never negative.
struct alignas(16) CutTerms {
    float offset;
    float residual_weight;
    float length_weight;
    float inverse_scale;
};

/// A pair whose accumulator is below this has a level above the threshold.
KNN_HOST_DEVICE inline float cut(CutTerms query, CutTerms train) {
    const float score =
        fmaf(-query.length_weight, train.length_weight,
             fmaf(-query.residual_weight, train.residual_weight, query.offset + train.offset));
    return score * (query.inverse_scale * train.inverse_scale);
}

KNN_HOST_DEVICE inline CutTerms query_cut_terms(Certificate certificate, RoundedRow query, float threshold) {
    const float error = certificate.total_error();
    const float inverse_scale = 1 / query.scale;
    if (certificate.is_inner_product()) {
        const float length = detail::length(query);
        const float doubt = query.margin * slack_above + fabsf(threshold) * rounding_slack + underflow_slack;
        return {-threshold - doubt, (length + query.residual) * slack_above,
                (query.residual + error * length) * slack_above, inverse_scale};
    }
    const float reach = (threshold + query.residual + query.margin) * slack_above;
    if (certificate.score == Score::dot) {
        const float offset = (query.squared_norm * (1 - error) - reach * reach * slack_above) / 2;
        return {offset - underflow_slack, reach * slack_above, 0, inverse_scale};
    }
    const float stretch = 1 + error;
    if (!certificate.is_squared()) return {-reach * stretch - underflow_slack, stretch, 0, inverse_scale};
    return {-reach * reach * stretch - underflow_slack, 2 * reach * stretch, 0, inverse_scale};
}

KNN_HOST_DEVICE inline CutTerms train_cut_terms(Certificate certificate, RoundedRow train) {
    const float error = certificate.total_error();
    const float inverse_scale = 1 / train.scale;
    if (certificate.is_inner_product()) return {0, train.residual, detail::length(train), inverse_scale};
    const float squared_residual = train.residual * train.residual;
    float offset = 0;
    if (certificate.score == Score::dot) {
        offset = (train.squared_norm * (1 - error) - squared_residual * slack_above) / 2;
    } else if (certificate.is_squared()) {
        offset = -squared_residual * (1 + error);
    }
    return {offset, train.residual, 0, inverse_scale};
}

/// Terms whose cut is no higher than that of either training row. Both must have the same scale.
KNN_HOST_DEVICE inline CutTerms weakest_terms(CutTerms a, CutTerms b) {
    return {fminf(a.offset, b.offset), fmaxf(a.residual_weight, b.residual_weight),
            fmaxf(a.length_weight, b.length_weight), a.inverse_scale};
}

}  // namespace knn
