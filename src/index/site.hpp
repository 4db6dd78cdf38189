#pragma once

// From a choice of device to a back end on it, and the memory that it may use.

#include <memory>

#include "index/binding.hpp"
#include "index/budget.hpp"
#include "scan/backend.hpp"

namespace knn {

/// The user's choices. What is left empty is worked out from the machine.
struct SiteOptions {
    std::optional<BackendKind> backend;
    std::vector<int> devices;
    std::optional<int> threads;
    std::optional<int64_t> memory_bytes;
    /// Lowered to the process's share of what is free.
    std::optional<int64_t> device_memory_bytes;
};

/// A Surveyor of this machine.
Survey survey_devices(BackendKind kind);

/// For people: "GPU 0: NVIDIA H200", or the processor's model.
std::string device_title(const std::optional<DeviceInfo>& device);

/// Throws Error.
std::unique_ptr<Backend> open_backend(const Binding& binding, int threads);

/// 0 for the CPU back end. Call it once the back end exists.
double free_device_bytes(const Binding& binding);

/// What is a rank's to use, before the user's choices.
struct Shares {
    int threads = 1;
    /// From default_memory_bytes().
    int64_t memory_bytes = 0;
    double free_device_bytes = 0;
};

/// On a device that shares the host's memory, the two defaults together stay within the host's share.
Budget make_budget(const Binding& binding, const Shares& shares, const SiteOptions& options);

struct Site {
    std::shared_ptr<Backend> backend;
    Budget budget;
    std::string device_title;
    /// As --chunk-rows.
    std::optional<int64_t> chunk_rows;
    /// Where they come in several calls, of which the first may have few: how many there will be in all.
    std::optional<int64_t> expected_queries;
    /// In place of the quicker one, wherever the back end offers it.
    std::optional<Method> method;
};

/// For a process that shares the machine with no other rank. Throws Error.
Site open_site(const SiteOptions& options);

}  // namespace knn
