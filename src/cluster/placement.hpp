#pragma once

// Gives each rank its back end and its share of the node.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cluster/comm/group.hpp"
#include "index/site.hpp"

namespace knn {

/// Where a rank runs, and with what.
struct Placement {
    std::string host;
    /// backend_name(), or "none" if there is an obstacle.
    std::string backend;
    /// For people: "GPU 0: NVIDIA H200", or cpu_description().
    std::string device;
    /// Empty for the CPU.
    std::string device_uuid;
    /// Why auto chose this back end. Empty if it was named.
    std::string reason;
    /// Advice where the launcher's binding leaves cores of this node idle, or empty.
    std::string note;
    Budget budget;
    /// The scheduler's name for this rank's GPU, usable or not. Empty if it gave none.
    std::string allocated_gpu;

    // Only describe_ranks() fills these.

    /// The error that a search would end with on this rank, or empty.
    std::string obstacle;
    /// One line for each device that this rank could use.
    std::vector<std::string> usable;
    /// One line for each device or back end that this rank cannot use, saying why.
    std::vector<std::string> unusable;
};

struct PlacedRank {
    std::unique_ptr<Backend> backend;
    Placement placement;
};

/// Collective. Surveys the node, binds a device, makes the back end and divides what ranks share.
/// Throws AgreedError.
PlacedRank place_rank(const Group& group, const SiteOptions& options);

/// Collective. Every rank's placement, in rank order, on rank 0; nothing on the others.
std::vector<Placement> gather_placements(const Group& group, const Placement& placement);

/// Collective. What place_rank() would do, gathered likewise, with failures as text and never thrown.
std::vector<Placement> describe_ranks(const Group& group, const SiteOptions& options);

}  // namespace knn
