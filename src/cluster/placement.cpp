#include "cluster/placement.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <iomanip>
#include <limits>
#include <sstream>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "backends/opencl/opencl_backend.hpp"
#include "index/resources.hpp"
#include "index/sharing.hpp"

namespace knn {
namespace {

// Records travel between ranks as text. fields() lists a record's members once, for both directions.

auto fields(Limit& limit) {
    return std::tie(limit.pool, limit.amount);
}

auto fields(Resources& rank) {
    return std::tie(rank.cpus, rank.allowed_cpus, rank.cpu_limits, rank.memory_limits, rank.allocated_gpus,
                    rank.has_gpu_files);
}

auto fields(Placement& rank) {
    return std::tie(rank.host, rank.backend, rank.device, rank.device_uuid, rank.reason, rank.note,
                    rank.budget.threads, rank.budget.memory_bytes, rank.budget.device_bytes,
                    rank.allocated_gpu, rank.obstacle, rank.usable, rank.unusable);
}

template <class Stream, class Value>
void transfer(Stream& stream, Value& value) {
    constexpr bool reading = std::is_same_v<Stream, std::istringstream>;
    if constexpr (std::is_same_v<Value, std::string>) {
        if constexpr (reading) stream >> std::quoted(value);
        if constexpr (!reading) stream << std::quoted(value) << ' ';
    } else if constexpr (std::is_arithmetic_v<Value>) {
        if constexpr (reading) stream >> value;
        if constexpr (!reading) stream << value << ' ';
    } else if constexpr (requires { value.resize(0); }) {
        size_t size = value.size();
        transfer(stream, size);
        value.resize(size);
        for (auto& element : value) transfer(stream, element);
    } else {
        std::apply([&](auto&... members) { (transfer(stream, members), ...); }, fields(value));
    }
}

template <class Record>
std::string encode(Record record) {
    std::ostringstream stream;
    stream.precision(std::numeric_limits<double>::max_digits10);
    transfer(stream, record);
    return stream.str();
}

template <class Record>
std::vector<Record> decode(const std::vector<std::string>& texts) {
    std::vector<Record> records(texts.size());
    for (size_t i = 0; i < texts.size(); ++i) {
        std::istringstream stream(texts[i]);
        transfer(stream, records[i]);
    }
    return records;
}

std::string host_name() {
    std::array<char, 256> name{};
    return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

Survey survey(BackendKind kind) {
    return kind == BackendKind::cuda ? survey_cuda() : survey_opencl();
}

std::string describe(const DeviceInfo& device) {
    return fmt::format("{} {}: {}", device.is_gpu ? "GPU" : "device", device.index, device.name);
}

void list_devices(BackendKind kind, Placement& placement) {
    const Survey found = survey(kind);
    const std::string_view name = backend_name(kind);
    if (found.devices.empty()) placement.unusable.push_back(fmt::format("{}: {}", name, found.obstacle));
    for (const std::string& line : found.diagnosis)
        placement.unusable.push_back(fmt::format("{}:   {}", name, line));
    for (const DeviceInfo& device : found.devices) {
        if (device.obstacle.empty()) {
            placement.usable.push_back(
                fmt::format("--backend {} --device {}: {}", name, device.index, device.name));
        } else {
            placement.unusable.push_back(fmt::format("{} {}: {}", name, describe(device), device.obstacle));
        }
    }
}

/// One rank's way to its back end. A step that fails is remembered and not thrown, since the other ranks of
/// the node still need this one in their collectives.
class Placer {
public:
    /// Collective.
    Placer(const Group& group, PlacementOptions options) : node_(group.node()), options_(std::move(options)) {
        placed_.placement.host = host_name();
        const Resources own = divide_node();
        attempt([&] { bind(own); });
        divide_device();
    }

    /// Throws what went wrong on this rank, if anything did.
    PlacedRank take() {
        if (failure_) std::rethrow_exception(failure_);
        return std::move(placed_);
    }

    [[nodiscard]] const Placement& placement() const { return placed_.placement; }

private:
    void attempt(const std::function<void()>& step) {
        try {
            if (!failure_) step();
        } catch (...) {
            failure_ = std::current_exception();
        }
    }

    /// Returns this rank's own resources.
    Resources divide_node() {
        Resources own;
        attempt([&] { own = detect_resources(this_machine()); });
        const auto ranks = decode<Resources>(node_.all_gather(encode(own)));
        Placement& placement = placed_.placement;
        placement.budget.threads = options_.threads.value_or(default_threads(ranks, node_.rank()));
        placement.budget.memory_bytes =
            options_.memory_bytes.value_or(default_memory_bytes(ranks, node_.rank()));
        // With no launcher, a narrow mask is the user's own choice.
        if (node_.uses_mpi()) placement.note = idle_cores_note(ranks);
        return own;
    }

    void bind(const Resources& own) {
        Placement& placement = placed_.placement;
        const int threads = placement.budget.threads;
        if (threads < 1) throw InputError("--threads must be at least 1.");
        if (!own.allocated_gpus.empty())
            placement.allocated_gpu = own.allocated_gpus[node_.rank() % own.allocated_gpus.size()];
        binding_ = choose_binding(
            {options_.backend, options_.devices, node_.rank(), placement.allocated_gpu, own.has_gpu_files},
            survey);
        placement.backend = backend_name(binding_.backend);
        placement.reason = binding_.reason;
        if (!binding_.device) {
            placement.device = cpu_description();
            placed_.backend = make_cpu_backend(threads);
            return;
        }
        placement.device = describe(*binding_.device);
        placement.device_uuid = binding_.device->uuid;
        placed_.backend =
            binding_.backend == BackendKind::cuda
                ? make_cuda_backend(binding_.device->index, cuda_options_from_environment())
                : make_opencl_backend(binding_.device->index, threads, opencl_options_from_environment());
    }

    [[nodiscard]] double free_bytes(const DeviceInfo& device) const {
        if (binding_.backend == BackendKind::cuda) return static_cast<double>(cuda_free_bytes(device.index));
        // OpenCL cannot tell, so leave room for contexts and a display.
        return 0.8 * static_cast<double>(device.total_bytes);
    }

    /// Every context exists before the barrier, and no rank can allocate for its search until after the
    /// gather.
    void divide_device() {
        node_.barrier();
        std::vector<Limit> own;
        attempt([&] {
            if (binding_.device) own.push_back({binding_.device->uuid, free_bytes(*binding_.device)});
        });
        const auto ranks = decode<std::vector<Limit>>(node_.all_gather(encode(own)));
        const double share = tightest_share(ranks, node_.rank()).value_or(0);
        // The driver rounds allocations up, and loads each kernel when it is first used.
        auto usable_bytes = static_cast<int64_t>(std::max(0.95 * share - 128 * mebibyte, 0.5 * share));
        if (binding_.device) usable_bytes = std::min(usable_bytes, binding_.device->max_buffer_bytes);
        placed_.placement.budget.device_bytes =
            std::min(usable_bytes, options_.device_memory_bytes.value_or(usable_bytes));
    }

    Group node_;
    PlacementOptions options_;
    PlacedRank placed_;
    Binding binding_;
    std::exception_ptr failure_;
};

}  // namespace

PlacedRank place_rank(const Group& group, const PlacementOptions& options) {
    Placer placer(group, options);
    PlacedRank placed;
    group.agree([&] {
        try {
            placed = placer.take();
        } catch (const Error& error) {
            if (group.size() == 1) throw;
            throw Error(fmt::format("rank {} on {}: {}", group.rank(), placer.placement().host, error.what()),
                        error.code());
        }
    });
    return placed;
}

std::vector<Placement> gather_placements(const Group& group, const Placement& placement) {
    return decode<Placement>(group.gather(encode(placement)));
}

std::vector<Placement> describe_ranks(const Group& group, const PlacementOptions& options) {
    Placer placer(group, options);
    Placement placement = placer.placement();
    try {
        placer.take();
    } catch (...) {
        placement.backend = "none";
        placement.obstacle = current_error().what();
    }
    for (const BackendKind kind : {BackendKind::cuda, BackendKind::opencl}) list_devices(kind, placement);
    return gather_placements(group, placement);
}

}  // namespace knn
