#include "backends/opencl/opencl_backend.hpp"

#include "backends/opencl/filtering_device.hpp"
#include "backends/opencl/tree_engine.hpp"
#include "scan/tree/host_engine.hpp"

namespace knn {

std::unique_ptr<Backend> make_opencl_backend(int device_index, int threads, OpenclOptions options) {
    auto gpu = std::make_unique<opencl::Gpu>(device_index, options);
    auto on_host = tree::make_host_engine(cpu::supported_kernels().front(), threads);
    if (!gpu->has_float64()) {
        return tree::with_trees(
            device::make_device_backend(opencl::make_float32_device(std::move(gpu), threads)),
            std::move(on_host));
    }
    auto engine = opencl::make_tree_engine(*gpu, gpu->sizes().group, threads);
    return tree::with_trees(
        device::make_device_backend(opencl::make_float64_device(std::move(gpu), options.shortcuts)),
        std::move(engine), std::move(on_host));
}

}  // namespace knn
