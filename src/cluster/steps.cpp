#include "cluster/steps.hpp"

#include <algorithm>

namespace knn {

StepSequence::StepSequence(const Group& group, std::span<const WorkItem> work, const Plan& plan)
    : batch_rows_(plan.batch_rows), portion_(plan.ranks[group.rank()].portion) {
    std::vector<int64_t> rounds;
    for (const WorkItem& item : work) {
        // Stored lists give limits from the start.
        items_.push_back({item.queries, runs_of(item, plan, group.rank()),
                          item.has_lists ? 0 : plan.rounds.opening_count()});
        rounds.push_back(std::ssize(items_.back().runs));
    }
    group.reduce(Reduction::max, rounds);
    const int64_t part_end = plan.ranks[group.rank()].part.end;
    for (size_t i = 0; i < items_.size(); ++i) items_[i].runs.resize(rounds[i], {part_end, part_end});
}

std::optional<Step> StepSequence::next() {
    Step step = step_.value_or(Step{.number = -1, .batch = -1});
    ++step.number;
    if (++step.round == step.rounds) {
        while (step.item < items_.size() && items_[step.item].queries.end <= step.queries.end) ++step.item;
        if (step.item == items_.size()) return std::nullopt;
        const Item& item = items_[step.item];
        const int64_t begin = std::max(item.queries.begin, step.queries.end);
        step.queries = {begin, begin + std::min(item.queries.end - begin, batch_rows_)};
        step.rounds = std::ssize(item.runs);
        step.opening_rounds = std::min(item.opening_rounds, step.rounds);
        step.portion = portion_.of(step.queries);
        step.round = 0;
        ++step.batch;
    }
    step.run = items_[step.item].runs[step.round];
    step_ = step;
    return step;
}

double StepSequence::pairs() const {
    double pairs = 0;
    for (const Item& item : items_) {
        const int64_t queries = item.queries.size() / batch_rows_ * portion_.of({0, batch_rows_}).size() +
                                portion_.of({0, item.queries.size() % batch_rows_}).size();
        for (const RowRange& run : item.runs)
            pairs += static_cast<double>(queries) * static_cast<double>(run.size());
    }
    return pairs;
}

std::vector<RowRange> StepSequence::rows_after(const Step& step, RowRange finished) const {
    const std::vector<RowRange>& runs = items_[step.item].runs;
    std::vector<RowRange> left(runs.begin() + step.round, runs.end());
    left.front().begin += finished.size();
    return joined(std::move(left));
}

}  // namespace knn
