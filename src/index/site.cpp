#include "index/site.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "backends/opencl/opencl_backend.hpp"
#include "core/error.hpp"
#include "core/units.hpp"
#include "index/sharing.hpp"

namespace knn {

Survey survey_devices(BackendKind kind) {
    return kind == BackendKind::cuda ? survey_cuda() : survey_opencl();
}

std::string device_title(const std::optional<DeviceInfo>& device) {
    if (!device) return cpu_description();
    return fmt::format("{} {}: {}", device->is_gpu ? "GPU" : "device", device->index, device->name);
}

std::unique_ptr<Backend> open_backend(const Binding& binding, int threads) {
    if (threads < 1) throw InputError("--threads must be at least 1.");
    if (!binding.device) return make_cpu_backend(threads);
    return binding.backend == BackendKind::cuda
               ? make_cuda_backend(binding.device->index, cuda_options_from_environment())
               : make_opencl_backend(binding.device->index, threads, opencl_options_from_environment());
}

double free_device_bytes(const Binding& binding) {
    if (!binding.device) return 0;
    if (binding.backend == BackendKind::cuda)
        return static_cast<double>(cuda_free_bytes(binding.device->index));
    // OpenCL cannot tell, so leave room for contexts and a display.
    return 0.8 * static_cast<double>(binding.device->total_bytes);
}

Budget make_budget(const Binding& binding, const Shares& shares, const SiteOptions& options) {
    int64_t host = shares.memory_bytes;
    // The driver rounds allocations up, and loads each kernel when it is first used.
    const double free = shares.free_device_bytes;
    auto device = static_cast<int64_t>(std::max(0.95 * free - 128 * mebibyte, 0.5 * free));
    if (binding.device) device = std::min(device, binding.device->max_buffer_bytes);
    device = std::min(device, options.device_memory_bytes.value_or(device));
    if (binding.device && binding.device->shares_host_memory) {
        // A default is what the other side leaves, but enough to search with, whatever the user has taken.
        const auto left_by = [&](int64_t taken) { return std::max(host - taken, host / 8); };
        if (!options.device_memory_bytes)
            device = std::min(device, left_by(options.memory_bytes.value_or(host / 2)));
        host = left_by(device);
    }
    return {shares.threads, options.memory_bytes.value_or(host), device};
}

Site open_site(const SiteOptions& options) {
    const std::array node{detect_resources(this_machine())};
    const Resources& own = node.front();
    const Binding binding =
        choose_binding({.backend = options.backend,
                        .devices = options.devices,
                        .allocated_gpu = own.allocated_gpus.empty() ? "" : own.allocated_gpus.front(),
                        .node_has_gpu = own.has_gpu_files},
                       survey_devices);
    const int threads = options.threads.value_or(default_threads(node, 0));
    Site site{open_backend(binding, threads), {}, device_title(binding.device)};
    site.budget =
        make_budget(binding, {threads, default_memory_bytes(node, 0), free_device_bytes(binding)}, options);
    return site;
}

}  // namespace knn
