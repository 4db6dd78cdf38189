#pragma once

#include <optional>
#include <vector>

#include "cluster/comm/group.hpp"
#include "cluster/work.hpp"

namespace knn {

/// One scan: a round of a batch.
struct Step {
    /// Steps and batches are each numbered from 0, over all the work items.
    int64_t number = 0;
    int64_t batch = 0;
    size_t item = 0;
    int64_t round = 0;
    /// Of this batch.
    int64_t rounds = 1;
    /// Numbered as the rows of the result are.
    RowRange queries;
    /// The batch's first so many rounds are its opening.
    int64_t opening_rounds = 0;

    // These two are this rank's own, and may be empty. All else is the same on every rank.
    RowRange portion;
    RowRange run;

    [[nodiscard]] bool is_last_round() const { return round + 1 == rounds; }
    /// Its scan cannot begin until the round before it has been merged or, in round 0, the pilot has ended.
    [[nodiscard]] bool waits_for_limits() const { return round < opening_rounds; }
};

/// Cuts work items into steps.
class StepSequence {
public:
    /// Collective. The other members are not.
    StepSequence(const Group& group, std::span<const WorkItem> work, const Plan& plan);

    /// Empty after the last.
    std::optional<Step> next();

    /// The pairs of all steps on this rank.
    [[nodiscard]] double pairs() const;

    /// This rank's rows that the step's batch has yet to meet, once the step has covered `finished`.
    [[nodiscard]] std::vector<RowRange> rows_after(const Step& step, RowRange finished) const;

private:
    struct Item {
        RowRange queries;
        /// One a round.
        std::vector<RowRange> runs;
        int64_t opening_rounds = 0;
    };

    std::vector<Item> items_;
    int64_t batch_rows_;
    Portion portion_;
    std::optional<Step> step_;
};

}  // namespace knn
