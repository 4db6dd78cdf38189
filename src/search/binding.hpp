#pragma once

// Which device a rank takes. Nothing here looks at the machine.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/cuda/cuda_backend.hpp"

namespace knn {

enum class BackendKind { cuda, cpu };

/// The name on the command line and in the report.
std::string_view backend_name(BackendKind kind);

/// Reads --backend, where "auto" gives nothing. Throws InputError for an unknown name, and for "opencl".
std::optional<BackendKind> parse_backend(std::string_view name);

struct BindingRequest {
    /// Empty for auto.
    std::optional<BackendKind> backend;
    /// --device: the node's ranks take these in turn. Empty for all the usable ones.
    std::vector<int> devices;
    int local_rank = 0;
    /// The scheduler gave this job GPUs, so auto must not settle for the CPU.
    bool gpus_allocated = false;
};

struct Binding {
    BackendKind backend = BackendKind::cpu;
    /// Set for CUDA.
    std::optional<CudaDevice> device;
    /// Why auto chose this back end. Empty if it was named.
    std::string reason;
};

/// `cuda` is what this rank sees. Throws InputError if the request names what cannot exist, and Error if the
/// GPU that it needs is unusable.
Binding choose_binding(const BindingRequest& request, const CudaSurvey& cuda);

}  // namespace knn
