#pragma once

// The reference search over tables that need not fit in memory, shared among ranks and threads.

#include <functional>
#include <span>
#include <vector>

#include "cluster/comm/group.hpp"
#include "core/neighbor.hpp"
#include "core/question.hpp"
#include "core/row_source.hpp"

namespace knn::cli {

/// How many queries one recompute() may be given, for its memory to stay within some tens of megabytes.
int64_t recompute_batch_rows(const Question& question, int64_t columns);

/// Collective. Each rank scans its part of `train_rows` for the queries with these ascending `numbers`, and
/// gets the finished lists of its even_part() of them. `progress` receives the share of the scan that is
/// done. Throws AgreedError.
std::vector<Neighbor> recompute(const Group& group, const Question& question, const RowSource& train,
                                RowRange train_rows, const RowSource& queries,
                                std::span<const int64_t> numbers, int threads,
                                const std::function<void(double)>& progress);

}  // namespace knn::cli
