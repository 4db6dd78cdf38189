#pragma once

#include "cluster/comm/transport.hpp"
#include "knn/index.hpp"

namespace knn {

/// Collective. What DistributedIndex is, over any transport.
Index spread_index(std::shared_ptr<Transport> transport, const Rows& train, const IndexOptions& options);

}  // namespace knn
