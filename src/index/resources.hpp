#pragma once

// What the operating system and the scheduler let this process use.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace knn {

/// An amount that is divided among the node's ranks that name the same pool.
struct Limit {
    std::string pool;
    double amount = 0;

    bool operator==(const Limit&) const = default;
};

struct Resources {
    /// The affinity mask, ascending.
    std::vector<int> cpus;
    /// How many the job could use on this node, were it not bound. 0 if unknown.
    int allowed_cpus = 0;
    /// In CPUs.
    std::vector<Limit> cpu_limits;
    /// In bytes still to be had.
    std::vector<Limit> memory_limits;
    /// The scheduler's names for the GPUs that it lets this process use.
    std::vector<std::string> allocated_gpus;
    /// The node has a device file of some GPU driver.
    bool has_gpu_files = false;
    /// How many CUDA_VISIBLE_DEVICES names.
    int listed_gpus = 0;

    bool operator==(const Resources&) const = default;
};

/// Where detection looks. Tests give it a machine of their own.
struct Machine {
    /// Holds dev/, proc/ and sys/.
    std::filesystem::path root;
    std::function<std::optional<std::string>(const char* name)> variable;
    std::vector<int> cpus;
};

Machine this_machine();

/// A file that is missing or makes no sense sets no limit.
Resources detect_resources(const Machine& machine);

/// What a node's rank must narrow CUDA_VISIBLE_DEVICES to, if that lists MIG slices: CUDA may show a process
/// only the first of them.
std::optional<std::string> own_mig_slice(const std::string& listed_gpus, int local_rank);

}  // namespace knn
