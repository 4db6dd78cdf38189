#pragma once

#include <string>
#include <vector>

namespace knn::opencl {

struct Diagnosis {
    /// The likeliest cause, with the remedy.
    std::string summary;
    /// Where the loader looks, and what is there.
    std::vector<std::string> lines;
};

/// Why the loader at `loader_path` finds no platform. It tries to load each driver that an .icd file names.
Diagnosis diagnose_loader(const std::string& loader_path,
                          const std::string& system_vendors = "/etc/OpenCL/vendors");

}  // namespace knn::opencl
