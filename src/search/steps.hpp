#pragma once

#include <optional>
#include <vector>

#include "comm/group.hpp"
#include "search/work.hpp"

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
    /// This rank's training rows, which may be none. All else is the same on every rank.
    RowRange run;

    [[nodiscard]] bool is_last_round() const { return round + 1 == rounds; }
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
    };

    std::vector<Item> items_;
    int64_t batch_rows_;
    std::optional<Step> step_;
};

}  // namespace knn
