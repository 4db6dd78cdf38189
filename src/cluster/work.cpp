#include "cluster/work.hpp"

#include <algorithm>

#include "core/units.hpp"

namespace knn {
namespace {

int64_t total_rows(std::span<const RowRange> ranges) {
    int64_t rows = 0;
    for (const RowRange& range : ranges) rows += range.size();
    return rows;
}

/// The plan's own rounds, less the rows that are done. A device knows the runs that it holds by their edges.
std::vector<RowRange> runs_in_part(std::span<const RowRange> left, RowRange part, const Rounds& rounds) {
    std::vector<RowRange> runs;
    for (int64_t round = 0; round < rounds.count(); ++round) {
        const RowRange whole = rounds.run(part, round);
        auto range = std::ranges::upper_bound(left, whole.begin, {}, &RowRange::end);
        for (; !whole.empty() && range != left.end() && range->begin < whole.end; ++range) {
            runs.push_back(intersection(*range, whole));
        }
    }
    return runs;
}

/// `share` counts rows along `left`, from 0.
std::vector<RowRange> runs_in_share(std::span<const RowRange> left, RowRange share, int64_t most_run_rows) {
    std::vector<RowRange> runs;
    int64_t passed = 0;
    for (const RowRange& range : left) {
        const int64_t shift = range.begin - passed;
        const RowRange own = intersection(range, {share.begin + shift, share.end + shift});
        const int64_t count = own.empty() ? 0 : divide_up(own.size(), most_run_rows);
        for (int64_t run = 0; run < count; ++run) runs.push_back(even_part(own, count, run));
        passed += range.size();
    }
    return runs;
}

}  // namespace

std::vector<RowRange> joined(std::vector<RowRange> ranges) {
    std::erase_if(ranges, [](RowRange range) { return range.empty(); });
    std::ranges::sort(ranges, {}, &RowRange::begin);
    std::vector<RowRange> result;
    for (const RowRange& range : ranges) {
        if (!result.empty() && result.back().end == range.begin) {
            result.back().end = range.end;
        } else {
            result.push_back(range);
        }
    }
    return result;
}

Pairs pairs_left(std::span<const WorkItem> work) {
    Pairs pairs = 0;
    for (const WorkItem& item : work) pairs += Pairs{item.queries.size()} * total_rows(item.rows_left);
    return pairs;
}

std::vector<RowRange> runs_of(const WorkItem& item, const Plan& plan, int rank) {
    if (plan.split == Split::queries) {
        const RowRange all{plan.first_train_row, plan.first_train_row + plan.train_rows};
        return runs_in_part(item.rows_left, all, plan.rounds);
    }
    // What other ranks left may lie mostly in one of today's parts, so it is divided anew. But a cache has
    // room for the rank's own rows alone, and reading others for every batch would cost more than it saves.
    if (!item.has_lists || !plan.scattered || std::ranges::any_of(plan.ranks, &RankPlan::cached)) {
        return runs_in_part(item.rows_left, plan.ranks[rank].part, plan.rounds);
    }
    const RowRange share = even_part({0, total_rows(item.rows_left)}, std::ssize(plan.ranks), rank);
    return runs_in_share(item.rows_left, share, divide_up(plan.ranks.front().part.size(), plan.rounds.even));
}

std::vector<WorkItem> work_after(std::span<const WorkItem> work, RowRange batch,
                                 std::vector<RowRange> rows_left) {
    std::vector<WorkItem> after;
    if (!rows_left.empty()) after.push_back({batch, std::move(rows_left), true});
    for (const WorkItem& item : work) {
        if (item.queries.end <= batch.end) continue;
        after.push_back(item);
        after.back().queries.begin = std::max(item.queries.begin, batch.end);
    }
    return after;
}

}  // namespace knn
