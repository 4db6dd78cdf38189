#include "index/resources.hpp"

#include <omp.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>

#include "core/units.hpp"

namespace knn {
namespace {

namespace fs = std::filesystem;

/// Empty pieces are left out.
std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> pieces;
    std::istringstream stream(text);
    for (std::string piece; std::getline(stream, piece, separator);) {
        if (!piece.empty()) pieces.push_back(piece);
    }
    return pieces;
}

bool has_item(const std::string& comma_list, const std::string& item) {
    return ("," + comma_list + ",").find("," + item + ",") != std::string::npos;
}

std::string read_text(const fs::path& path) {
    std::ostringstream text;
    text << std::ifstream(path).rdbuf();
    return text.str();
}

/// The number at the front. "max" and "-1", the kernel's words for no limit, give nothing.
std::optional<double> number(std::string_view text) {
    uint64_t value = 0;
    if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc()) return std::nullopt;
    return static_cast<double>(value);
}

/// From lines of the form "name value".
std::optional<double> field(const std::string& text, std::string_view name) {
    for (const std::string& line : split(text, '\n')) {
        const std::vector<std::string> words = split(line, ' ');
        if (words.size() >= 2 && words[0] == name) return number(words[1]);
    }
    return std::nullopt;
}

/// Of a list such as "0-3,8".
int count_cpus(const std::string& list) {
    double count = 0;
    for (const std::string& range : split(list, ',')) {
        const std::vector<std::string> ends = split(range, '-');
        if (ends.empty()) continue;
        const std::optional<double> first = number(ends.front());
        const std::optional<double> last = number(ends.back());
        if (first && last) count += *last - *first + 1;
    }
    return static_cast<int>(count);
}

/// This process's place in the version 1 hierarchy of `controller`, or in version 2's if that is empty.
std::optional<fs::path> own_cgroup(const Machine& machine, const std::string& controller) {
    for (const std::string& line : split(read_text(machine.root / "proc/self/cgroup"), '\n')) {
        const size_t first = line.find(':');
        const size_t second = line.find(':', first + 1);
        if (second == std::string::npos) continue;
        if (has_item(line.substr(first + 1, second - first - 1), controller)) return line.substr(second + 1);
    }
    return std::nullopt;
}

/// The folders of own_cgroup() and of all its visible ancestors, whose limits bind it too. Outermost first.
std::vector<fs::path> cgroup_folders(const Machine& machine, const std::string& controller) {
    const std::optional<fs::path> own = own_cgroup(machine, controller);
    if (!own) return {};
    for (const std::string& line : split(read_text(machine.root / "proc/self/mountinfo"), '\n')) {
        // "id parent device root mount-point ... - type source options"
        const std::vector<std::string> words = split(line, ' ');
        if (words.size() < 10) continue;
        const std::string& type = words[words.size() - 3];
        if (controller.empty() ? type != "cgroup2"
                               : type != "cgroup" || !has_item(words.back(), controller)) {
            continue;
        }
        std::vector<fs::path> folders{machine.root / fs::path(words[4]).relative_path()};
        // A container mounts only its own subtree.
        for (const fs::path& name : own->lexically_relative(words[3])) {
            if (name == "." || name == "..") break;
            folders.push_back(folders.back() / name);
        }
        return folders;
    }
    return {};
}

struct MemoryFiles {
    const char* limit;
    const char* usage;
    /// Starts the names in memory.stat that include the cgroup's descendants.
    std::string total;
};

void add_memory_limit(const fs::path& folder, const MemoryFiles& files, Resources& resources) {
    const std::optional<double> limit = number(read_text(folder / files.limit));
    if (!limit) return;
    // The page cache counts as used, but gives way.
    const std::string statistics = read_text(folder / "memory.stat");
    const double cache = field(statistics, files.total + "active_file").value_or(0) +
                         field(statistics, files.total + "inactive_file").value_or(0);
    const double used = number(read_text(folder / files.usage)).value_or(0) - cache;
    resources.memory_limits.push_back(
        {(folder / files.limit).string(), *limit - std::clamp(used, 0.0, *limit)});
}

void add_cpu_limit(const fs::path& folder, const std::string& quota_text, const std::string& period_text,
                   Resources& resources) {
    const std::optional<double> quota = number(quota_text);
    const double period = number(period_text).value_or(0);
    if (quota && period > 0) resources.cpu_limits.push_back({folder.string(), *quota / period});
}

void restrict_cpus(int count, Resources& resources) {
    if (count > 0 && (resources.allowed_cpus == 0 || count < resources.allowed_cpus)) {
        resources.allowed_cpus = count;
    }
}

void read_cgroups(const Machine& machine, Resources& resources) {
    for (const fs::path& folder : cgroup_folders(machine, "")) {
        add_memory_limit(folder, {"memory.max", "memory.current", ""}, resources);
        add_memory_limit(folder, {"memory.high", "memory.current", ""}, resources);
        const std::vector<std::string> words = split(read_text(folder / "cpu.max"), ' ');
        if (words.size() == 2) add_cpu_limit(folder, words[0], words[1], resources);
        restrict_cpus(count_cpus(read_text(folder / "cpuset.cpus.effective")), resources);
    }
    for (const fs::path& folder : cgroup_folders(machine, "memory")) {
        add_memory_limit(folder, {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}, resources);
    }
    for (const fs::path& folder : cgroup_folders(machine, "cpu")) {
        add_cpu_limit(folder, read_text(folder / "cpu.cfs_quota_us"), read_text(folder / "cpu.cfs_period_us"),
                      resources);
    }
    for (const fs::path& folder : cgroup_folders(machine, "cpuset")) {
        restrict_cpus(count_cpus(read_text(folder / "cpuset.cpus")), resources);
    }
}

/// Not every site has Slurm enforce an allocation through cgroups.
void read_slurm(const Machine& machine, Resources& resources) {
    const auto text = [&](const char* name) { return machine.variable(name).value_or(""); };
    const auto amount = [&](const char* name) { return number(text(name)).value_or(0); };

    const double cpus = amount("SLURM_CPUS_ON_NODE");
    if (cpus > 0) resources.cpu_limits.push_back({"slurm", cpus});
    restrict_cpus(static_cast<int>(cpus), resources);

    // 0 stands for all of the node's memory.
    double megabytes = amount("SLURM_MEM_PER_NODE");
    if (megabytes == 0) megabytes = amount("SLURM_MEM_PER_CPU") * cpus;
    if (megabytes == 0) megabytes = amount("SLURM_MEM_PER_GPU") * amount("SLURM_GPUS_ON_NODE");
    if (megabytes > 0) resources.memory_limits.push_back({"slurm", megabytes * mebibyte});

    if (amount("SLURM_GPUS_ON_NODE") == 0 && text("SLURM_JOB_GPUS").empty() &&
        text("SLURM_STEP_GPUS").empty())
        return;
    // From the narrowest list to the widest: the task's, the step's, the job's.
    std::string gpus;
    for (const char* name :
         {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "SLURM_STEP_GPUS", "SLURM_JOB_GPUS"}) {
        if (gpus.empty()) gpus = text(name);
    }
    std::istringstream list(gpus.empty() ? "0" : gpus);
    for (std::string gpu; std::getline(list, gpu, ',');) resources.allocated_gpus.push_back(gpu);
}

bool has_gpu_files(const Machine& machine) {
    // NVIDIA's, AMD's compute driver, any driver that renders, Windows' Linux subsystem, and Arm's.
    constexpr std::array names{"nvidiactl", "kfd", "dri", "dxg", "mali0"};
    return std::ranges::any_of(names, [&](const char* name) {
        std::error_code ignored;
        return std::filesystem::exists(machine.root / "dev" / name, ignored);
    });
}

/// The part of MemAvailable that lies on GPUs. On Grace Hopper and Grace Blackwell, the driver hands their
/// memory to the kernel, as NUMA nodes with no CPUs.
double available_on_gpus(const Machine& machine) {
    std::error_code ignored;
    if (!fs::exists(machine.root / "dev/nvidiactl", ignored)) return 0;
    double kibibytes = 0;
    for (const auto& node : fs::directory_iterator(machine.root / "sys/devices/system/node", ignored)) {
        if (count_cpus(read_text(node.path() / "cpulist")) > 0) continue;
        // "Node 1 MemFree:  5 kB"
        for (const std::string& line : split(read_text(node.path() / "meminfo"), '\n')) {
            const std::vector<std::string> words = split(line, ' ');
            if (words.size() >= 4 && has_item("MemFree:,Active(file):,Inactive(file):", words[2]))
                kibibytes += number(words[3]).value_or(0);
        }
    }
    return kibibytes * kibibyte;
}

std::vector<int> affinity_mask() {
    std::set<int> cpus;
    // Under OMP_PROC_BIND this thread is already pinned to one place, and the places tell what the process
    // had.
    for (int place = 0; place < omp_get_num_places(); ++place) {
        std::vector<int> ids(omp_get_place_num_procs(place));
        omp_get_place_proc_ids(place, ids.data());
        cpus.insert(ids.begin(), ids.end());
    }
    std::vector<cpu_set_t> mask(16);
    const size_t bytes = mask.size() * sizeof(cpu_set_t);
    if (sched_getaffinity(0, bytes, mask.data()) == 0) {
        for (size_t cpu = 0; cpu < bytes * 8; ++cpu) {
            if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.insert(static_cast<int>(cpu));
        }
    }
    return {cpus.begin(), cpus.end()};
}

std::optional<std::string> environment_variable(const char* name) {
    const char* value = std::getenv(name);
    if (value == nullptr) return std::nullopt;
    return value;
}

}  // namespace

Machine this_machine() {
    return {"/", environment_variable, affinity_mask()};
}

Resources detect_resources(const Machine& machine) {
    Resources resources{.cpus = machine.cpus, .has_gpu_files = has_gpu_files(machine)};
    restrict_cpus(count_cpus(read_text(machine.root / "sys/devices/system/cpu/online")), resources);
    if (const auto available = field(read_text(machine.root / "proc/meminfo"), "MemAvailable:")) {
        resources.memory_limits.push_back(
            {"node", std::max(*available * kibibyte - available_on_gpus(machine), 0.0)});
    }
    read_cgroups(machine, resources);
    read_slurm(machine, resources);
    resources.listed_gpus =
        static_cast<int>(split(machine.variable("CUDA_VISIBLE_DEVICES").value_or(""), ',').size());
    return resources;
}

std::optional<std::string> own_mig_slice(const std::string& listed_gpus, int local_rank) {
    const std::vector<std::string> gpus = split(listed_gpus, ',');
    if (std::ranges::none_of(gpus, [](const std::string& gpu) { return gpu.starts_with("MIG-"); }))
        return std::nullopt;
    return gpus[local_rank % gpus.size()];
}

}  // namespace knn
