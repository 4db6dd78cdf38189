#include "cli/planned_job.hpp"

#include "cli/plan_text.hpp"
#include "cli/signals.hpp"
#include "cluster/block_engine.hpp"
#include "cluster/work.hpp"

namespace knn::cli {

SavedWork SavedWork::of(const Group& group, const SearchOutput* output) {
    SavedWork saved;
    const std::string work = group.broadcast(output != nullptr ? encode_work(output->work_left()) : "");
    if (!work.empty()) saved.work_left = decode_work(work);
    if (output != nullptr) saved.front = output->front();
    group.broadcast(std::as_writable_bytes(std::span(&saved.front, 1)));
    return saved;
}

Pairs SavedWork::pairs_done(const Job& job) const {
    return work_left ? job.pairs() - pairs_left(*work_left) : knn::pairs_done(job, front);
}

PlannedJob::PlannedJob(const Group& group, const PlacedRank& rank, const Job& job,
                       const PlanOverrides& overrides, const SavedWork& saved, double checkpoint_seconds)
    : group_(group), backend_(*rank.backend), job_(job), front_(saved.front) {
    const Budget& budget = rank.placement.budget;
    // Only the loop that saved a checkpoint can continue it.
    const bool has_front = front_ != Front();
    const bool may_have_buckets = !saved.work_left && !(has_front && job.goal.aim == Aim::components);
    if (const std::optional<BlockPlan> bucketed =
            may_have_buckets ? plan_buckets(group, backend_, job, budget, overrides, checkpoint_seconds)
                             : std::nullopt) {
        plan_ = *bucketed;
    } else if (has_front || needs_blocks(job.question, job.goal)) {
        plan_ = plan_blocks(group, backend_, job, budget, overrides);
    } else {
        plan_ = plan_search(group, backend_, job.train, job.queries, job.question,
                            {budget, overrides, job.selection, saved.work_left, checkpoint_seconds});
    }
}

std::string PlannedJob::describe(std::span<const Placement> ranks) const {
    if (const Plan* plan = std::get_if<Plan>(&plan_))
        return group_.is_root() ? format_plan(*plan, ranks) : "";
    const std::vector<BlockPlan> plans = group_.all_gather_values(std::get<BlockPlan>(plan_));
    return group_.is_root() ? format_plan(plans, ranks, job_.scratch_folder) : "";
}

std::optional<int64_t> PlannedJob::estimate_entries() const {
    if (job_.goal.aim != Aim::pairs) return std::nullopt;
    if (front_.counted == job_.query_rows().size()) return front_.counted_entries;
    return BlockEngine(group_, backend_, job_, std::get<BlockPlan>(plan_),
                       [](double) { stop_if_signalled(); })
        .estimate_entries();
}

SearchReport PlannedJob::run(const RowSource& train, const RowSource& queries, SharedOutput& output,
                             const ProgressCallback& progress, const Stopping& stopping) const {
    if (const Plan* plan = std::get_if<Plan>(&plan_))
        return run_search(group_, backend_, train, queries, &output, *plan, progress, stopping);
    const Job job{train,     queries,           job_.selection,    job_.question,
                  job_.goal, job_.train_groups, job_.query_groups, job_.scratch_folder};
    return run_blocks(group_, backend_, job, std::get<BlockPlan>(plan_), output, front_, progress, stopping);
}

}  // namespace knn::cli
