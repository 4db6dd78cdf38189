#pragma once

#include "backends/opencl/channel.hpp"
#include "scan/tree/engine.hpp"

namespace knn::opencl {

/// Builds trees on the host's `threads`, and walks them on a device that has float64. `channel` must outlive
/// it.
std::unique_ptr<tree::Engine> make_tree_engine(Channel& channel, int group_items, int threads);

}  // namespace knn::opencl
