#include "backends/cuda/filter.hpp"

#include <algorithm>

namespace knn::cuda {
namespace {

/// Beyond this an int32 sum could overflow, and the tensor cores' error bound is too wide to drop much.
constexpr int64_t max_filtered_columns = 65536;
/// In so few columns neighbours are very close, and float16 cannot tell them from thousands of others.
constexpr int64_t few_columns = 6;

/// What to subtract to make every value of the sample an int8, if there is such a number.
std::optional<double> byte_offset(RowsView sample) {
    std::vector<double> values(sample.rows * sample.columns);
    if (values.empty()) return std::nullopt;
    widen(sample.data, sample.type, values);
    for (const double offset : {0.0, 128.0}) {
        const auto fits = [&](double value) {
            return value == std::floor(value) && value >= offset - 128 && value < offset + 128;
        };
        if (std::ranges::all_of(values, fits)) return offset;
    }
    return std::nullopt;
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
    return {filter, choose_frame(metric, sample)};
}

}  // namespace knn::cuda
