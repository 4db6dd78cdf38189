#pragma once

// The reference search over tables that need not fit in memory, shared among ranks and threads.

#include <functional>
#include <span>
#include <vector>

#include "cluster/block_plan.hpp"

namespace knn::cli {

/// Some of a job's queries, against all its training rows, of which each rank reads its even part. Every call
/// is collective, and throws AgreedError.
class Recomputer {
public:
    /// A query is given by its place among the numbers. One thread has all of a query's pairs.
    using PairUser = std::function<void(int64_t query, Neighbor entry)>;

    /// The queries' `numbers` ascend. `progress` receives the share of a scan that is done.
    Recomputer(const Group& group, const Job& job, std::span<const int64_t> numbers, int threads,
               ProgressCallback progress);

    /// Passes on every eligible pair within the radius whose row lies in this rank's part. `before`, if any,
    /// is told of each range of rows before its pairs.
    void for_each_pair(const PairUser& use, const std::function<void(RowRange)>& before = {}) const;

    /// The first k entries that sort after `after`, for this rank's even_part() of the queries.
    [[nodiscard]] std::vector<Neighbor> lists(int64_t k, std::optional<Neighbor> after) const;

private:
    const Group& group_;
    const Job& job_;
    int64_t queries_;
    int threads_;
    ProgressCallback progress_;
    /// Of the queries that are not skipped: their places, their numbers, and their rows as a Lens shows them.
    std::vector<int64_t> places_;
    std::vector<int64_t> numbers_;
    std::vector<std::byte> rows_;
};

}  // namespace knn::cli
