#pragma once

namespace knn::opencl {

/// The OpenCL C that every device runs, and what follows it on a device with float64.
extern const char* const float32_kernels;
extern const char* const float64_kernels;
/// A program of its own, which needs float64.
extern const char* const tree_kernels;

}  // namespace knn::opencl
