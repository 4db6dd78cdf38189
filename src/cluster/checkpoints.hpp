#pragma once

#include "cluster/lookout.hpp"
#include "cluster/search.hpp"
#include "cluster/steps.hpp"
#include "index/worker.hpp"

namespace knn {

/// What a search has yet to do, and when that is saved.
///
/// A *leg* is the steps between two checkpoints. Each leg starts from what the one before it saved, just as a
/// resumed search does, so the lists of an unfinished batch wait in the store, and only their last entries
/// take memory. The const members may be called on any thread during a leg.
class Checkpoints {
public:
    /// The references must outlive it.
    Checkpoints(const Group& group, Lookout& lookout, const Stopping& stopping, const Plan& plan)
        : group_(group),
          lookout_(lookout),
          stopping_(stopping),
          owners_write_(plan.owners_write),
          work_(plan.work) {}

    /// What was left when this leg began.
    [[nodiscard]] const std::vector<WorkItem>& work() const { return work_; }

    void begin_leg() { leg_clock_ = {}; }
    /// The leg should end before its next step.
    [[nodiscard]] bool is_due() const;
    /// The leg should end within the step in hand.
    [[nodiscard]] bool is_overdue() const { return leg_clock_.seconds() >= stopping_.checkpoint_seconds; }

    /// Whether earlier legs left lists for the step's batch.
    [[nodiscard]] bool has_lists(const Step& step) const { return work_[step.item].has_lists; }
    // `queries` are those of the step that this rank writes.

    /// If they did: the last entry of each.
    void read_limits(RowRange queries, std::span<Neighbor> limits) const;
    /// Adds any such lists to these.
    void merge_stored(const Step& step, RowRange queries, std::span<Neighbor> lists) const;

    /// Collective, once the sinks have all finished lists. `left` becomes the work, and is saved if it is
    /// progress. If any rank has `lists`, the batch of `last` is the first item.
    void end_leg(std::vector<WorkItem> left, const Step& last, RowRange queries, std::span<Neighbor> lists,
                 Worker& writer);

    [[nodiscard]] double write_seconds() const { return write_seconds_; }

private:
    const Group& group_;
    Lookout& lookout_;
    const Stopping& stopping_;
    bool owners_write_;
    std::vector<WorkItem> work_;
    Stopwatch leg_clock_;
    double write_seconds_ = 0;
};

}  // namespace knn
