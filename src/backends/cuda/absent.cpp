// The CUDA back end's face in a build without CUDA.

#include "backends/cuda/cuda_backend.hpp"
#include "core/error.hpp"

namespace knn {
namespace {

constexpr const char* obstacle =
    "this build has no CUDA back end. Put nvcc on PATH (module load cuda) and build again with "
    "-DKNN_CUDA=ON.";

}  // namespace

CudaContextKeeper::CudaContextKeeper(bool is_needed) : is_needed_(is_needed) {}
CudaContextKeeper::~CudaContextKeeper() = default;

Survey survey_cuda() {
    return {{}, obstacle};
}

std::string cuda_build_description() {
    return {};
}

int64_t cuda_free_bytes(int /*device_index*/) {
    throw Error(obstacle);
}

std::unique_ptr<DeviceArrays> make_cuda_arrays(int /*device_index*/) {
    throw Error(obstacle);
}

std::unique_ptr<Backend> make_cuda_backend(int /*device_index*/, CudaOptions /*options*/) {
    throw Error(obstacle);
}

}  // namespace knn
