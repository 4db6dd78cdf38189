#include "search/binding.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace knn {
namespace {

std::string explain_unusable(const CudaDevice& device) {
    return fmt::format("CUDA device {} ({}) cannot be used: {}", device.index, device.name, device.obstacle);
}

std::string explain_no_device(const CudaSurvey& cuda) {
    if (!cuda.devices.empty()) return explain_unusable(cuda.devices.front());
    return "there is no CUDA device: " + cuda.obstacle;
}

const CudaDevice& named_device(int index, const CudaSurvey& cuda) {
    if (cuda.devices.empty()) throw Error("--device names a GPU, but " + explain_no_device(cuda));
    const auto device = std::ranges::find(cuda.devices, index, &CudaDevice::index);
    if (device == cuda.devices.end()) {
        throw InputError(
            fmt::format("--device {} is not among the {} visible to this rank, which are numbered from 0. "
                        "`knn_mpi devices` shows what each rank sees.",
                        index, cuda.devices.size()));
    }
    if (!device->obstacle.empty()) throw Error(explain_unusable(*device));
    return *device;
}

std::optional<CudaDevice> choose_device(const BindingRequest& request, const CudaSurvey& cuda) {
    std::vector<CudaDevice> candidates;
    // The whole list is checked, so that a mistake in it does not wait for a job with more ranks.
    for (const int index : request.devices) candidates.push_back(named_device(index, cuda));
    if (request.devices.empty()) {
        std::ranges::copy_if(cuda.devices, std::back_inserter(candidates),
                             [](const CudaDevice& device) { return device.obstacle.empty(); });
    }
    if (candidates.empty()) return std::nullopt;
    return candidates[request.local_rank % candidates.size()];
}

}  // namespace

std::string_view backend_name(BackendKind kind) {
    return kind == BackendKind::cuda ? "cuda" : "cpu";
}

std::optional<BackendKind> parse_backend(std::string_view name) {
    if (name == "auto") return std::nullopt;
    for (const BackendKind kind : {BackendKind::cuda, BackendKind::cpu}) {
        if (name == backend_name(kind)) return kind;
    }
    if (name == "opencl")
        throw InputError("this build has no OpenCL back end. Use --backend auto, cuda or cpu.");
    throw InputError(fmt::format("unknown back end '{}'. Use --backend auto, cuda or cpu.", name));
}

Binding choose_binding(const BindingRequest& request, const CudaSurvey& cuda) {
    if (request.backend == BackendKind::cpu) {
        if (request.devices.empty()) return {BackendKind::cpu};
        throw InputError("--device picks a GPU, and --backend cpu uses none. Leave out one of the two.");
    }
    if (std::optional<CudaDevice> device = choose_device(request, cuda)) {
        return {BackendKind::cuda, std::move(device), request.backend ? "" : "a CUDA device is usable"};
    }
    if (request.backend) throw Error("--backend cuda was asked for, but " + explain_no_device(cuda));
    if (request.gpus_allocated) {
        throw Error(fmt::format("this job was allocated GPUs, but {} To leave them idle, pass --backend cpu.",
                                explain_no_device(cuda)));
    }
    return {BackendKind::cpu, std::nullopt, explain_no_device(cuda)};
}

}  // namespace knn
