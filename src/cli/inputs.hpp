#pragma once

// Opens a side's shards on all ranks: rank 0 lists them, and the ranks share the probing.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "io/catalogue.hpp"

namespace knn::cli {

using ShardLister = std::function<std::vector<ShardName>()>;

/// Collective. `list` runs on rank 0 alone; every rank gets every shard, in order.
std::vector<Shard> probe_together(const Group& group, const ShardLister& list, ReadOptions options);

/// Collective. Also checks the shards against each other, and prints the warnings.
Catalogue open_together(const Context& context, const ShardLister& list, ReadOptions options);

/// "60,000 rows x 784 columns in 6 shards, starting with /data/train.0.h5:x"
std::string describe_table(const Catalogue& catalogue);

}  // namespace knn::cli
