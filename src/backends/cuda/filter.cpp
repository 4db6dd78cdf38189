#include "backends/cuda/filter.hpp"

#include <algorithm>

#include "core/reference.hpp"

namespace knn::cuda {
namespace {

/// Beyond this an int32 sum could overflow, and the tensor cores' error bound is too wide to drop much.
constexpr int64_t max_filtered_columns = 65536;
/// In so few columns neighbours are very close, and float16 cannot tell them from thousands of others.
constexpr int64_t few_columns = 6;

/// Narrower rows are limited by testing the sums, not by multiplying.
constexpr int64_t least_int8_columns = 176;

/// What to subtract to make every value of the sample an int8, if there is such a number.
std::optional<double> byte_offset(RowsView sample) {
    std::vector<double> values(sample.columns);
    for (const double offset : {0.0, 128.0}) {
        const auto fits = [&](double value) {
            return value == std::floor(value) && value >= offset - 128 && value < offset + 128;
        };
        for (int64_t row = 0; row < sample.rows; ++row) {
            widen(sample.row(row), sample.type, values);
            if (!std::ranges::all_of(values, fits)) break;
            if (row + 1 == sample.rows) return offset;
        }
    }
    return std::nullopt;
}

/// A query is scaled by its own largest coordinate, and a training row by the largest in its tile.
float int8_doubt(Metric metric, const Frame& frame, RowsView sample) {
    std::vector<double> point(sample.columns);
    double largest = 0;
    double sum = 0;
    for (int64_t i = 0; i < sample.rows; ++i) {
        load_point(metric, sample, i, point);
        const double peak = reference_key(Metric::chebyshev, point, frame.centre) * frame.scale;
        largest = std::max(largest, peak);
        sum += peak;
    }
    const double peaks = largest + sum / static_cast<double>(sample.rows);
    return float_above(peaks / 128 * std::sqrt(static_cast<double>(sample.columns) / 12));
}

}  // namespace

Certificate Filter::certificate(const Shape& shape) const {
    const Metric metric = shape.question.metric;
    if (type == OperandType::bits) return {metric, Score::negated_difference, 0};
    if (!uses_tensor_cores()) {
        return {metric, metric == Metric::inner_product ? Score::dot : Score::negated_difference,
                float32_error(shape.columns)};
    }
    return {metric, Score::dot, type == OperandType::int8 ? 0 : tensor_core_error(shape.columns)};
}

std::string Filter::name() const {
    if (kernel == CudaKernel::exact) return "none";
    if (!uses_tensor_cores()) return type == OperandType::bits ? "bit count" : "float32";
    return std::string(type == OperandType::int8 ? "int8" : "float16") +
           (kernel == CudaKernel::wgmma ? " wgmma" : " mma");
}

void Filter::enqueue(Launch launch, Certificate certificate, const FilterWork& work) const {
    if (kernel == CudaKernel::wgmma) return filter_wgmma(launch, work);
    if (kernel == CudaKernel::mma) return filter_mma(launch, work);
    filter_float32(launch, certificate, work);
}

Filter choose_filter(const Shape& shape, CudaKernel best, CudaOptions options) {
    const Metric metric = shape.question.metric;
    CudaKernel kernel = options.kernel.value_or(best);
    const bool needs_differences =
        metric == Metric::manhattan || metric == Metric::chebyshev || metric == Metric::hamming;
    if (needs_differences || (!options.kernel && shape.columns <= few_columns))
        kernel = std::max(kernel, CudaKernel::float32);
    if (shape.columns > max_filtered_columns) kernel = CudaKernel::exact;

    Filter filter{kernel, metric == Metric::hamming ? OperandType::bits : OperandType::float32};
    if (filter.uses_tensor_cores())
        filter.type = options.operand == CudaOperand::int8 ? OperandType::int8 : OperandType::float16;
    return filter;
}

Tuning tune(const Shape& shape, Filter filter, CudaOptions options, RowsView sample) {
    const Metric metric = shape.question.metric;
    if (filter.uses_tensor_cores() && is_euclidean(metric) && options.operand != CudaOperand::float16) {
        if (const auto offset = byte_offset(sample)) {
            return {{filter.kernel, OperandType::int8}, {std::vector(shape.columns, *offset), 1}, 1};
        }
    }
    Tuning tuning{filter, choose_frame(metric, sample)};
    tuning.is_symmetric = make_symmetric(metric, tuning.frame);
    if (filter.uses_tensor_cores() && sums_squares(metric))
        tuning.local_centres = choose_local_centres(metric, sample, tuning.frame, tightness(shape.columns));
    // The GPUs that take the other kernel are mostly slow to re-rank.
    if (filter.kernel == CudaKernel::wgmma && !options.operand && sums_squares(metric) &&
        shape.columns >= least_int8_columns && sample.rows > 0)
        tuning.int8_doubt = int8_doubt(metric, tuning.frame, sample);
    return tuning;
}

}  // namespace knn::cuda
