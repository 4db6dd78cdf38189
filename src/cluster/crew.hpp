#pragma once

#include "cluster/checkpoints.hpp"
#include "cluster/leg_progress.hpp"
#include "cluster/list_exchange.hpp"
#include "cluster/step_buffers.hpp"

namespace knn {

/// What the parts of a Pipeline share on one rank.
struct Crew {
    /// The arguments are run_search()'s, and must outlive it. Not collective.
    Crew(const Group& ranks, Backend& backend, const Plan& search_plan, int64_t query_bytes,
         const ProgressCallback& callback, const Stopping& stopping)
        : group(ranks),
          team(search_plan.split == Split::train ? ranks : Group::solo()),
          plan(search_plan),
          own(plan.ranks[group.rank()]),
          progress(callback),
          lookout(group, stopping.requested, [this](double share) { return progress.tick(share); }),
          checkpoints(group, lookout, stopping, plan),
          exchange(team, backend, plan, own),
          buffers(group, backend, plan, query_bytes) {}

    [[nodiscard]] int64_t k() const { return plan.shape.question.k; }
    /// The queries of the step's batch whose lists this rank gives to its sink and its store.
    [[nodiscard]] RowRange written_queries(const Step& step) const {
        if (!plan.owners_write) return group.is_root() ? step.queries : RowRange{};
        return even_part(step.portion, team.size(), team.rank());
    }
    std::future<void> submit(Worker& worker, std::function<void()> task) {
        return worker.submit(lookout.guard(std::move(task)));
    }

    const Group& group;
    /// The ranks that scan the same queries: all of them, or this one alone.
    Group team;
    const Plan& plan;
    const RankPlan& own;
    LegProgress progress;
    Lookout lookout;
    Checkpoints checkpoints;
    ListExchange exchange;
    StepBuffers buffers;
    /// This rank's own. Each field has one thread that writes it.
    SearchReport report;
};

}  // namespace knn
