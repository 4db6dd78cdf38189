#pragma once

// The OpenCL back end's face. It exists in every build: without OpenCL, the survey finds nothing and says
// why.

#include <memory>
#include <optional>
#include <string>

#include "scan/backend.hpp"
#include "scan/survey.hpp"

namespace knn {

/// The devices of all platforms, GPUs first.
/// Never throws, and makes no context. It loads the drivers.
Survey survey_opencl();

/// "OpenCL 1.2", or empty in a build without it.
std::string opencl_build_description();

/// Forces choices that affect only the speed.
struct OpenclOptions {
    /// False re-ranks on the host, as on a device that has no float64.
    bool use_float64 = true;
    /// Lowers the device's own limit on the work-items of a group. 0 leaves it.
    int max_group_size = 0;
    /// Whether device::Shortcuts are taken at any size, or never.
    std::optional<bool> shortcuts;
};

/// Reads KNN_OPENCL_FLOAT64, which may be 0 or 1, and KNN_SHORTCUTS. Throws InputError.
OpenclOptions opencl_options_from_environment();

/// Builds the kernels. `threads` build trees, and serve a device without float64. Throws Error.
std::unique_ptr<Backend> make_opencl_backend(int device_index, int threads, OpenclOptions options);

}  // namespace knn
