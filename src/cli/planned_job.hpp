#pragma once

#include <cmath>
#include <variant>

#include "cli/shared_output.hpp"
#include "cluster/blocks.hpp"
#include "cluster/placement.hpp"

namespace knn::cli {

/// Where earlier runs left off. By default, at the start.
struct SavedWork {
    std::optional<std::vector<WorkItem>> work_left;
    Front front;

    /// Collective. Only rank 0 has an output.
    static SavedWork of(const Group& group, const SearchOutput* output);
    [[nodiscard]] Pairs pairs_done(const Job& job) const;
};

/// Any question, planned for the loop that answers it: run_search() or run_blocks(). Every call is
/// collective, and throws AgreedError.
class PlannedJob {
public:
    /// The group, the rank and what the job refers to must outlive it.
    PlannedJob(const Group& group, const PlacedRank& rank, const Job& job, const PlanOverrides& overrides,
               const SavedWork& saved = {}, double checkpoint_seconds = HUGE_VAL);

    /// For --dry-run, on rank 0.
    [[nodiscard]] std::string describe(std::span<const Placement> ranks) const;
    /// For lists of any length: how many entries they have in all, going by a sample of the queries.
    [[nodiscard]] std::optional<int64_t> estimate_entries() const;

    /// `train` and `queries` give the same rows as the job's.
    SearchReport run(const RowSource& train, const RowSource& queries, SharedOutput& output,
                     const ProgressCallback& progress = {}, const Stopping& stopping = {}) const;

private:
    const Group& group_;
    Backend& backend_;
    Job job_;
    Front front_;
    std::variant<Plan, BlockPlan> plan_;
};

}  // namespace knn::cli
