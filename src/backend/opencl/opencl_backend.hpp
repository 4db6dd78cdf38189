#pragma once

// The OpenCL back end's face. It exists in every build: without OpenCL, the survey finds nothing and says why.

#include <memory>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace knn {

struct OpenclDevice {
    /// Among all devices of all platforms, GPUs first.
    int index = 0;
    std::string name;
    std::string platform;
    /// Tells whether two processes see the same device. An NVIDIA GPU has the same one as under CUDA.
    std::string uuid;
    bool is_gpu = false;
    /// What all the ranks that share the device may allocate together. OpenCL cannot tell what is free.
    int64_t total_bytes = 0;
    /// The largest single buffer. A rank's device budget must not exceed it.
    int64_t max_buffer_bytes = 0;
    /// Why it cannot be used, with the remedy. Empty if it can.
    std::string obstacle;
};

struct OpenclSurvey {
    std::vector<OpenclDevice> devices;
    /// Why there are no devices, with the remedy.
    std::string obstacle;
    /// Where the loader found no platform: a line for each place where it looks and each driver named there.
    std::vector<std::string> diagnosis;
};

/// Never throws, and makes no context. It loads the drivers, some of which replace signal handlers.
OpenclSurvey survey_opencl();

/// "OpenCL 1.2", or empty in a build without it.
std::string opencl_build_description();

/// Forces choices that affect only the speed.
struct OpenclOptions {
    /// False re-ranks on the host, as on a device that has no float64.
    bool use_float64 = true;
    /// Lowers the device's own limit on the work-items of a group. 0 leaves it.
    int max_group_size = 0;
};

/// Reads KNN_OPENCL_FLOAT64, which may be 0 or 1. Throws InputError.
OpenclOptions opencl_options_from_environment();

/// Builds the kernels. `threads` serve a device without float64. Throws Error.
std::unique_ptr<Backend> make_opencl_backend(int device_index, int threads, OpenclOptions options);

}  // namespace knn
