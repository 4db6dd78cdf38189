#pragma once

#include <span>
#include <string>

#include "cluster/block_plan.hpp"
#include "cluster/placement.hpp"
#include "cluster/plan.hpp"

namespace knn::cli {

/// For --dry-run: the ways to search that were weighed, the batches, and a line a rank with its rows, passes
/// and memory.
std::string format_plan(const Plan& plan, std::span<const Placement> ranks);
/// The same for a loop over blocks, from each rank's plan.
std::string format_plan(std::span<const BlockPlan> plans, std::span<const Placement> ranks,
                        const std::string& scratch_folder);

}  // namespace knn::cli
