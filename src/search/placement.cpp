#include "search/placement.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <iomanip>
#include <limits>
#include <sstream>

#include "backend/cpu/cpu_backend.hpp"
#include "search/resources.hpp"
#include "search/sharing.hpp"

namespace knn {
namespace {

// Records travel between ranks as text. fields() lists a record's members once, for both directions.

auto fields(Limit& limit) {
    return std::tie(limit.pool, limit.amount);
}

auto fields(Resources& rank) {
    return std::tie(rank.cpus, rank.allowed_cpus, rank.cpu_limits, rank.memory_limits, rank.gpus_allocated);
}

auto fields(Placement& rank) {
    return std::tie(rank.host, rank.backend, rank.device, rank.device_uuid, rank.reason, rank.note,
                    rank.budget.threads, rank.budget.memory_bytes, rank.budget.device_bytes, rank.obstacle,
                    rank.unusable);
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

std::vector<std::string> list_unusable(const CudaSurvey& cuda) {
    std::vector<std::string> lines;
    if (cuda.devices.empty()) lines.push_back("cuda: " + cuda.obstacle);
    for (const CudaDevice& device : cuda.devices) {
        if (device.obstacle.empty()) continue;
        lines.push_back(fmt::format("GPU {} ({}): {}", device.index, device.name, device.obstacle));
    }
    return lines;
}

/// One rank's way to its back end. A step that fails is remembered and not thrown, since the other ranks of
/// the node still need this one in their collectives.
class Placer {
public:
    /// Collective.
    Placer(const Group& group, PlacementOptions options) : node_(group.node()), options_(std::move(options)) {
        placed_.placement.host = host_name();
        const bool gpus_allocated = divide_node();
        attempt([&] { bind(gpus_allocated); });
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

    /// Returns whether the job was allocated GPUs.
    bool divide_node() {
        Resources own;
        attempt([&] { own = detect_resources(this_machine()); });
        const auto ranks = decode<Resources>(node_.all_gather(encode(own)));
        Placement& placement = placed_.placement;
        placement.budget.threads = options_.threads.value_or(default_threads(ranks, node_.rank()));
        placement.budget.memory_bytes =
            options_.memory_bytes.value_or(default_memory_bytes(ranks, node_.rank()));
        // With no launcher, a narrow mask is the user's own choice.
        if (node_.uses_mpi()) placement.note = idle_cores_note(ranks);
        return own.gpus_allocated;
    }

    void bind(bool gpus_allocated) {
        Placement& placement = placed_.placement;
        if (placement.budget.threads < 1) throw InputError("--threads must be at least 1.");
        // Waking the driver takes a while, and a search on the CPU has no use for it.
        const CudaSurvey cuda = options_.backend == BackendKind::cpu ? CudaSurvey{} : survey_cuda();
        const Binding binding =
            choose_binding({options_.backend, options_.devices, node_.rank(), gpus_allocated}, cuda);
        placement.backend = backend_name(binding.backend);
        placement.reason = binding.reason;
        device_ = binding.device;
        if (device_) {
            placement.device = fmt::format("GPU {}: {}", device_->index, device_->name);
            placement.device_uuid = device_->uuid;
            placed_.backend = make_cuda_backend(device_->index, cuda_options_from_environment());
        } else {
            placement.device = cpu_description();
            placed_.backend = make_cpu_backend(placement.budget.threads);
        }
    }

    /// Every context exists before the barrier, and no rank can allocate for its search until after the
    /// gather.
    void divide_device() {
        node_.barrier();
        std::vector<Limit> own;
        attempt([&] {
            if (device_) own.push_back({device_->uuid, static_cast<double>(cuda_free_bytes(device_->index))});
        });
        const auto ranks = decode<std::vector<Limit>>(node_.all_gather(encode(own)));
        const double share = tightest_share(ranks, node_.rank()).value_or(0);
        // The driver rounds allocations up, and loads each kernel when it is first used.
        const auto usable_bytes = static_cast<int64_t>(std::max(0.95 * share - 128 * mebibyte, 0.5 * share));
        placed_.placement.budget.device_bytes =
            std::min(usable_bytes, options_.device_memory_bytes.value_or(usable_bytes));
    }

    Group node_;
    PlacementOptions options_;
    PlacedRank placed_;
    std::optional<CudaDevice> device_;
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
    placement.unusable = list_unusable(survey_cuda());
    return gather_placements(group, placement);
}

}  // namespace knn
