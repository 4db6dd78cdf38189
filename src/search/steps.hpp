#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// Queries that have yet to be searched.
struct WorkItem {
    RowRange queries;
};

/// One scan: a round of a batch.
struct Step {
    /// Steps and batches are each numbered from 0, over all the work items.
    int64_t number = 0;
    int64_t batch = 0;
    int64_t round = 0;
    RowRange queries;
};

/// Cuts work items into steps, in the same way on every rank.
class StepSequence {
public:
    StepSequence(std::vector<WorkItem> items, int64_t batch_rows, int64_t rounds)
        : items_(std::move(items)), batch_rows_(batch_rows), rounds_(rounds) {}

    /// Empty after the last.
    std::optional<Step> next() {
        ++step_.number;
        if (step_.batch >= 0 && step_.round + 1 < rounds_) {
            ++step_.round;
            return step_;
        }
        while (item_ < items_.size() && items_[item_].queries.empty()) ++item_;
        if (item_ == items_.size()) return std::nullopt;
        RowRange& left = items_[item_].queries;
        step_ = {
            step_.number, step_.batch + 1, 0, {left.begin, left.begin + std::min(left.size(), batch_rows_)}};
        left.begin = step_.queries.end;
        return step_;
    }

private:
    std::vector<WorkItem> items_;
    int64_t batch_rows_;
    int64_t rounds_;
    size_t item_ = 0;
    Step step_{-1, -1};
};

}  // namespace knn
