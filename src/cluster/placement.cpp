#include "cluster/placement.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>

#include "core/encoding.hpp"
#include "index/resources.hpp"
#include "index/sharing.hpp"

namespace knn {

static auto encoded_members(Limit& limit) {
    return std::tie(limit.pool, limit.amount);
}

static auto encoded_members(Resources& rank) {
    return std::tie(rank.cpus, rank.allowed_cpus, rank.cpu_limits, rank.memory_limits, rank.allocated_gpus,
                    rank.has_gpu_files, rank.listed_gpus);
}

static auto encoded_members(Placement& rank) {
    return std::tie(rank.host, rank.backend, rank.device, rank.device_uuid, rank.reason, rank.note,
                    rank.budget.threads, rank.budget.memory_bytes, rank.budget.device_bytes,
                    rank.allocated_gpu, rank.obstacle, rank.usable, rank.unusable);
}

namespace {

template <class Record>
std::vector<Record> decode_each(const std::vector<std::string>& pieces) {
    std::vector<Record> records;
    for (const std::string& piece : pieces) records.push_back(decode<Record>(piece));
    return records;
}

std::string host_name() {
    std::array<char, 256> name{};
    return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "unknown";
}

void list_devices(BackendKind kind, Placement& placement) {
    const Survey found = survey_devices(kind);
    const std::string_view name = backend_name(kind);
    if (found.devices.empty()) placement.unusable.push_back(fmt::format("{}: {}", name, found.obstacle));
    for (const std::string& line : found.diagnosis)
        placement.unusable.push_back(fmt::format("{}:   {}", name, line));
    for (const DeviceInfo& device : found.devices) {
        if (device.obstacle.empty()) {
            placement.usable.push_back(
                fmt::format("--backend {} --device {}: {}", name, device.index, device.name));
        } else {
            placement.unusable.push_back(
                fmt::format("{} {}: {}", name, device_title(device), device.obstacle));
        }
    }
}

/// One rank's way to its back end. A step that fails is remembered and not thrown, since the other ranks of
/// the node still need this one in their collectives.
class Placer {
public:
    /// Collective.
    Placer(const Group& group, SiteOptions options) : node_(group.node()), options_(std::move(options)) {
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
        const auto ranks = decode_each<Resources>(node_.all_gather(encode(own)));
        shares_.threads = options_.threads.value_or(default_threads(ranks, node_.rank()));
        shares_.memory_bytes = default_memory_bytes(ranks, node_.rank());
        // With no launcher, a narrow mask is the user's own choice.
        if (node_.uses_mpi()) placed_.placement.note = idle_cores_note(ranks);
        return own;
    }

    void bind(const Resources& own) {
        Placement& placement = placed_.placement;
        if (!own.allocated_gpus.empty())
            placement.allocated_gpu = own.allocated_gpus[node_.rank() % own.allocated_gpus.size()];
        binding_ = choose_binding({options_.backend, options_.devices, node_.rank(), placement.allocated_gpu,
                                   own.has_gpu_files, own.listed_gpus},
                                  survey_devices);
        placement.backend = backend_name(binding_.backend);
        placement.reason = binding_.reason;
        placement.device = device_title(binding_.device);
        if (binding_.device) placement.device_uuid = binding_.device->uuid;
        placed_.backend = open_backend(binding_, shares_.threads);
    }

    /// Every context exists before the barrier, and no rank can allocate for its search until after the
    /// gather.
    void divide_device() {
        node_.barrier();
        std::vector<Limit> own;
        attempt([&] {
            if (binding_.device) own.push_back({binding_.device->uuid, free_device_bytes(binding_)});
        });
        const auto ranks = decode_each<std::vector<Limit>>(node_.all_gather(encode(own)));
        shares_.free_device_bytes = tightest_share(ranks, node_.rank()).value_or(0);
        placed_.placement.budget = make_budget(binding_, shares_, options_);
    }

    Group node_;
    SiteOptions options_;
    PlacedRank placed_;
    Binding binding_;
    Shares shares_;
    std::exception_ptr failure_;
};

}  // namespace

PlacedRank place_rank(const Group& group, const SiteOptions& options) {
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
    return decode_each<Placement>(group.gather(encode(placement)));
}

std::vector<Placement> describe_ranks(const Group& group, const SiteOptions& options) {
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
