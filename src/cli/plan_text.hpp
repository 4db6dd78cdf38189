#pragma once

#include <span>
#include <string>

#include "cluster/placement.hpp"
#include "cluster/plan.hpp"

namespace knn::cli {

/// For --dry-run: the ways to search that were weighed, the batches, and a line a rank with its rows, passes
/// and memory.
std::string format_plan(const Plan& plan, std::span<const Placement> ranks);

}  // namespace knn::cli
