// Finds the CUDA devices, and explains why there are none.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/runtime.hpp"
#include "kernels/cuda/kernels.hpp"
#include "scan/uuid.hpp"

namespace knn {
namespace {

std::string format_version(int version) {
    return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string explain_absence(cudaError_t status) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    if (driver == 0)
        return "no NVIDIA driver is loaded on this node. Run on a GPU node, or use --backend cpu.";
    if (status == cudaErrorInsufficientDriver) {
        return fmt::format(
            "the driver supports CUDA {}, and this build needs {}. Build with an older CUDA toolkit.",
            format_version(driver), format_version(CUDART_VERSION));
    }
    if (status != cudaSuccess && status != cudaErrorNoDevice) {
        return fmt::format("CUDA cannot start: {}. {}", cudaGetErrorString(status), cuda::remedy_for(status));
    }
    if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
        return fmt::format(
            "CUDA_VISIBLE_DEVICES is '{}', which leaves no GPU. Unset it, or ask the scheduler for a GPU.",
            visible);
    }
    return "the driver shows no GPU to this process. Ask the scheduler for one, as with --gpus-per-node=1.";
}

DeviceInfo describe(int index) {
    cudaDeviceProp properties{};
    const cudaError_t status = cudaGetDeviceProperties(&properties, index);
    DeviceInfo device{index, properties.name, device::format_uuid(properties.uuid.bytes),
                      static_cast<int64_t>(properties.totalGlobalMem)};
    device.shares_host_memory = properties.integrated != 0;
    const int architecture = properties.major * 100 + properties.minor * 10;
    if (status != cudaSuccess) {
        device.obstacle =
            fmt::format("it does not answer: {}. {}", cudaGetErrorString(status), cuda::remedy_for(status));
    } else if (architecture < std::ranges::min(cuda::compiled_architectures())) {
        device.obstacle =
            fmt::format("this build has no code for sm_{0}. Build with -DCMAKE_CUDA_ARCHITECTURES={0}{1}.",
                        architecture / 10, architecture < 750 ? " and CUDA 12" : "");
    }
    return device;
}

}  // namespace

Survey survey_cuda() {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    Survey survey;
    if (status != cudaSuccess || count == 0) survey.obstacle = explain_absence(status);
    for (int index = 0; status == cudaSuccess && index < count; ++index)
        survey.devices.push_back(describe(index));
    cudaGetLastError();
    return survey;
}

std::string cuda_build_description() {
    std::vector<std::string> names;
    for (const int architecture : cuda::compiled_architectures())
        names.push_back(fmt::format("sm_{}", architecture / 10));
    return fmt::format("CUDA {} for {}", format_version(CUDART_VERSION), fmt::join(names, ", "));
}

int64_t cuda_free_bytes(int device_index) {
    cuda::check(cudaSetDevice(device_index), "starting");
    size_t free = 0;
    size_t total = 0;
    cuda::check(cudaMemGetInfo(&free, &total), "starting");
    return static_cast<int64_t>(free);
}

}  // namespace knn
