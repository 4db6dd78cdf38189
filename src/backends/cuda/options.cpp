#include "backends/cuda/cuda_backend.hpp"
#include "core/environment.hpp"
#include "scan/filter/shortcuts.hpp"

namespace knn {

CudaOptions cuda_options_from_environment() {
    return {read_choice<CudaKernel>("KNN_CUDA_KERNEL", {"wgmma", "mma", "float32", "exact"}),
            read_choice<CudaOperand>("KNN_CUDA_OPERAND", {"float16", "int8"}),
            device::Shortcuts::wish_from_environment(), read_choice<CudaRing>("KNN_CUDA_RING", {"1", "2"})};
}

}  // namespace knn
