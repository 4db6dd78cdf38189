#pragma once

// Opens a side's shards on all ranks: rank 0 lists them, and the ranks share the probing.

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "cluster/block_plan.hpp"
#include "core/validate.hpp"
#include "storage/input/catalogue.hpp"
#include "storage/input/shard_source.hpp"
#include "storage/predict/group_labels.hpp"
#include "storage/result/result_header.hpp"

namespace knn::cli {

using ShardLister = std::function<std::vector<ShardName>()>;

/// Collective. `list` runs on rank 0 alone; every rank gets every shard, in order.
std::vector<Shard> probe_together(const Group& group, const ShardLister& list, const ReadOptions& options);

/// Collective. Also checks the shards against each other, and prints the warnings.
Catalogue open_together(const Context& context, const ShardLister& list, const ReadOptions& options);

/// Collective. The whole table of one side of a search, whatever its row range. It must seem complete.
Catalogue open_side(const Context& context, const JobOptions& command, Side side);

/// The whole tables of a finished search. Its header says which of their rows it used.
struct ResultInputs {
    std::unique_ptr<ShardSource> train;
    std::unique_ptr<ShardSource> query;  ///< null when the training rows were the queries

    [[nodiscard]] const ShardSource& queries() const { return query ? *query : *train; }
};

/// The shards that a result names, or else those of the sources given for a side that has moved.
std::vector<ShardName> locate_shards(const ResultHeader& header, const std::vector<std::string>& moved,
                                     Side side);

/// Collective. Opens the shards that the file `result` names, or else the sources given for a side that has
/// moved, and refuses those of another size. Whether they are complete was for the search to judge.
ResultInputs reopen_inputs(const Context& context, const std::string& result, const ResultHeader& header,
                           const std::vector<std::string>& moved_train,
                           const std::vector<std::string>& moved_query);

/// What a header asks of these tables.
Job job_of(const ResultHeader& header, const RowSource& train, const RowSource& queries,
           const Groups& groups);

/// "60,000 rows x 784 columns (uint8) in 6 shards, starting with /data/train.0.h5:x"
std::string describe_table(const Catalogue& catalogue);

}  // namespace knn::cli
