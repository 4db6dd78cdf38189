// Which GPUs this build has code for.

#include <array>

#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {
namespace {

__global__ void probe_kernel() {}

}  // namespace

std::span<const int> compiled_architectures() {
    static constexpr std::array architectures{__CUDA_ARCH_LIST__};
    return architectures;
}

cudaError_t query_running_architecture(int& architecture) {
    cudaFuncAttributes attributes{};
    const cudaError_t status = cudaFuncGetAttributes(&attributes, probe_kernel);
    architecture = attributes.ptxVersion * 10;
    return status;
}

}  // namespace knn::cuda
