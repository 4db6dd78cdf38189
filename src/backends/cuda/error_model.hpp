#pragma once

#include "backends/cuda/gpu.hpp"

namespace knn::cuda {

/// Runs a tensor-core filter on float16 rows that are made to provoke rounding, and returns its worst error
/// as a share of what tensor_core_error() allows. Infinite if the kernel loses a pair. Above 1, it must not
/// be used.
double measure_tensor_core_error(Gpu& gpu, CudaKernel kernel);

}  // namespace knn::cuda
