#include "index/binding.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"

namespace knn {
namespace {

constexpr std::array all_backends{BackendKind::cuda, BackendKind::opencl, BackendKind::cpu};

/// One back end's devices, as a rank chooses among them.
class Candidates {
public:
    Candidates(BackendKind kind, Survey survey)
        : title_(kind == BackendKind::cuda ? "CUDA" : "OpenCL"), survey_(std::move(survey)) {}

    /// The usable GPUs; failing those, if `any_kind`, the usable devices.
    [[nodiscard]] std::vector<DeviceInfo> usable(bool any_kind) const {
        std::vector<DeviceInfo> devices = survey_.devices;
        const bool gpus_only = !any_kind || std::ranges::any_of(devices, [](const DeviceInfo& device) {
            return device.is_gpu && device.obstacle.empty();
        });
        std::erase_if(devices, [&](const DeviceInfo& device) {
            return !device.obstacle.empty() || (gpus_only && !device.is_gpu);
        });
        return devices;
    }

    /// Why usable() is empty.
    [[nodiscard]] std::string explain_none() const {
        if (survey_.devices.empty())
            return fmt::format("there is no {} device: {}", title_, survey_.obstacle);
        const DeviceInfo& first = survey_.devices.front();
        return first.obstacle.empty() ? fmt::format("no {} device is a GPU.", title_)
                                      : explain_unusable(first);
    }

    /// A process is not shown all the slices that it may use. So unless it sees every one that was listed,
    /// a rank that comes round to a slice again may be leaving others idle.
    void check_sharing(const DeviceInfo& device, int listed_gpus) const {
        const auto shown = std::ssize(survey_.devices);
        if (device.name.find(" MIG ") == std::string::npos || (0 < listed_gpus && listed_gpus <= shown))
            return;
        throw Error(fmt::format(
            "this rank would share a MIG slice ({}) with another, since the driver shows it only {} of the "
            "node's. Give each rank its own: with Slurm's --gpus-per-task=1, or by its UUID (nvidia-smi -L) "
            "in "
            "CUDA_VISIBLE_DEVICES. To share this one, pass --device {}.",
            device.name, shown, device.index));
    }

    [[nodiscard]] const DeviceInfo& named(int index) const {
        const auto device = std::ranges::find(survey_.devices, index, &DeviceInfo::index);
        if (device == survey_.devices.end()) {
            throw InputError(fmt::format(
                "--device {} is not among the {} {} devices visible to this rank, which are numbered from 0. "
                "`knn_mpi devices` shows what each rank sees.",
                index, survey_.devices.size(), title_));
        }
        if (!device->obstacle.empty()) throw Error(explain_unusable(*device));
        return *device;
    }

private:
    [[nodiscard]] std::string explain_unusable(const DeviceInfo& device) const {
        return fmt::format("{} device {} ({}) cannot be used: {}", title_, device.index, device.name,
                           device.obstacle);
    }

    std::string_view title_;
    Survey survey_;
};

std::optional<DeviceInfo> choose_device(const BindingRequest& request, const Candidates& offer) {
    std::vector<DeviceInfo> candidates = offer.usable(request.backend.has_value());
    if (candidates.empty()) return std::nullopt;
    if (!request.devices.empty()) candidates.clear();
    // The whole list is checked, so that a mistake in it does not wait for a job with more ranks.
    for (const int index : request.devices) candidates.push_back(offer.named(index));
    const DeviceInfo& device = candidates[request.local_rank % candidates.size()];
    if (request.devices.empty() && request.local_rank >= std::ssize(candidates))
        offer.check_sharing(device, request.listed_gpus);
    return device;
}

}  // namespace

std::string_view backend_name(BackendKind kind) {
    constexpr std::array names{"cuda", "opencl", "cpu"};
    return names.at(static_cast<size_t>(kind));
}

std::optional<BackendKind> parse_backend(std::string_view name) {
    if (name == "auto") return std::nullopt;
    for (const BackendKind kind : all_backends) {
        if (name == backend_name(kind)) return kind;
    }
    throw InputError(fmt::format("unknown back end '{}'. Use --backend auto, cuda, opencl or cpu.", name));
}

Binding choose_binding(const BindingRequest& request, const Surveyor& survey) {
    if (request.backend == BackendKind::cpu) {
        if (request.devices.empty()) return {BackendKind::cpu};
        throw InputError("--device picks a GPU, and --backend cpu uses none. Leave out one of the two.");
    }
    if (request.backend) {
        const Candidates offer(*request.backend, survey(*request.backend));
        if (std::optional<DeviceInfo> device = choose_device(request, offer))
            return {*request.backend, std::move(device)};
        throw Error(fmt::format("--backend {} was asked for, but {}", backend_name(*request.backend),
                                offer.explain_none()));
    }

    const Candidates cuda(BackendKind::cuda, survey(BackendKind::cuda));
    if (std::optional<DeviceInfo> device = choose_device(request, cuda))
        return {BackendKind::cuda, std::move(device), "a CUDA device is usable"};
    std::string why_not = cuda.explain_none();
    if (request.node_has_gpu) {
        const Candidates opencl(BackendKind::opencl, survey(BackendKind::opencl));
        if (std::optional<DeviceInfo> device = choose_device(request, opencl)) {
            return {BackendKind::opencl, std::move(device), "an OpenCL GPU is usable, and " + why_not};
        }
        why_not += " Also, " + opencl.explain_none();
    }
    if (!request.devices.empty()) throw Error("--device names a GPU, but " + why_not);
    if (!request.allocated_gpu.empty()) {
        throw Error(fmt::format("this job was allocated GPU {}, but {} To leave it idle, pass --backend cpu.",
                                request.allocated_gpu, why_not));
    }
    return {BackendKind::cpu, std::nullopt, why_not};
}

}  // namespace knn
