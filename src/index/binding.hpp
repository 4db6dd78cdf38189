#pragma once

// Which device a rank takes. Nothing here looks at the machine.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scan/survey.hpp"

namespace knn {

enum class BackendKind { cuda, opencl, cpu };

/// The name on the command line and in the report.
std::string_view backend_name(BackendKind kind);

/// Reads --backend, where "auto" gives nothing. Throws InputError for an unknown name.
std::optional<BackendKind> parse_backend(std::string_view name);

struct BindingRequest {
    /// Empty for auto.
    std::optional<BackendKind> backend;
    /// --device: the node's ranks take these in turn. Empty for all the usable ones.
    std::vector<int> devices;
    int local_rank = 0;
    /// The GPU that the scheduler gave this rank, if any. Then auto must not settle for the CPU.
    std::string allocated_gpu;
    /// Without one, auto spares itself the time and memory that OpenCL's drivers take to load.
    bool node_has_gpu = true;
    /// Resources::listed_gpus.
    int listed_gpus = 0;
};

struct Binding {
    BackendKind backend = BackendKind::cpu;
    /// Empty for the CPU back end.
    std::optional<DeviceInfo> device;
    /// Why auto chose this back end. Empty if it was named.
    std::string reason;
};

/// What this rank sees of a GPU back end's devices. It is asked only about those that matter.
using Surveyor = std::function<Survey(BackendKind)>;

/// Throws InputError if the request names what cannot exist, and Error if the
/// GPU that it needs is unusable, or is another rank's MIG slice while others may idle.
Binding choose_binding(const BindingRequest& request, const Surveyor& survey);

}  // namespace knn
