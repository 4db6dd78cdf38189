#pragma once

// Which filter serves a search.

#include <string>

#include "backends/cuda/cuda_backend.hpp"
#include "core/frame.hpp"
#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

struct Filter {
    CudaKernel kernel = CudaKernel::exact;
    OperandType type = OperandType::float32;

    [[nodiscard]] bool uses_tensor_cores() const {
        return kernel == CudaKernel::wgmma || kernel == CudaKernel::mma;
    }
    [[nodiscard]] Certificate certificate(const Shape& shape) const;
    [[nodiscard]] std::string name() const;
    void enqueue(Launch launch, Certificate certificate, const FilterWork& work) const;
};

/// The filter that the shape alone decides, given the best kernel allowed. A sample may still turn float16
/// into int8, which needs less memory.
Filter choose_filter(const Shape& shape, CudaKernel best, CudaOptions options);

/// A filter with the coordinates it works in.
struct Tuning {
    Filter filter;
    Frame frame;
    float min_scale = min_row_scale;
    /// Where int8 may replace float16: about what rounding to it loses of two rows, in frame units.
    std::optional<float> int8_doubt;
    std::vector<double> local_centres;
    /// Whether queries can have the rows' frame.
    bool is_symmetric = true;
};

/// Where squared distances are below this share of those from the centre, float16 cannot order them.
constexpr double tightness(int64_t columns) {
    return std::min(64.0 * tensor_core_error(columns), 1.0 / 16);
}

Tuning tune(const Shape& shape, Filter filter, CudaOptions options, RowsView sample);

}  // namespace knn::cuda
