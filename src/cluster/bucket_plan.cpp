// Whether a job's rows should be sorted into buckets.

#include <algorithm>
#include <array>

#include "cluster/block_plan.hpp"
#include "cluster/buckets/atlas.hpp"
#include "cluster/sample.hpp"
#include "core/buffer.hpp"
#include "core/lens.hpp"

namespace knn {
namespace {

// Round figures for one thread. Only some of the work is shared among a rank's threads.
constexpr double sorting_seconds = 1e-7;
constexpr double mailed_entry_seconds = 2e-8;
constexpr double most_mailing_threads = 4;
/// Visits to other buckets add so much to the search of one whole tree.
constexpr double visiting_factor = 1.2;

/// For each rank, where it has one bucket.
constexpr int64_t first_bucket_block_rows = 1 << 16;

/// A rank's seconds, by the forecast.
class BucketModel {
public:
    BucketModel(const Job& job, const Forecast& forecast, int ranks, int threads)
        : forecast_(forecast),
          tree_(*forecast.tree),
          ranks_(ranks),
          rows_(static_cast<double>(job.train_rows().size())),
          queries_(static_cast<double>(job.query_rows().size())),
          mailing_threads_(std::min<double>(threads, most_mailing_threads)),
          entries_(job.goal.aim == Aim::components ? 0 : static_cast<double>(shape_of(job).question.k)) {}

    [[nodiscard]] double building() const { return rows_ * tree_.row_seconds / ranks_; }
    [[nodiscard]] double a_query() const {
        const double mailing = (sorting_seconds + entries_ * mailed_entry_seconds) / mailing_threads_;
        return (visiting_factor * tree_.seconds_per_query(rows_) + mailing) / ranks_;
    }
    [[nodiscard]] double with_buckets(int64_t buckets_a_rank) const {
        return rows_ * sorting_seconds / mailing_threads_ / ranks_ +
               building() * (buckets_a_rank > 1 ? 2 : 1) + queries_ * a_query();
    }

    /// The quickest other way, where trees of so many rows fit.
    [[nodiscard]] double without_buckets(double held_rows, bool may_split_queries) const {
        const double part = rows_ / ranks_;
        // Trees that are not held are built again for each batch, which gets half of the memory.
        const double trees = part <= held_rows ? 1 : std::ceil(2 * part / std::max(held_rows, 1.0));
        const double batches = part <= held_rows ? 1 : std::ceil(8 * queries_ / std::max(held_rows, 1.0));
        double seconds = batches * building() + queries_ * trees * tree_.seconds_per_query(part / trees);
        if (forecast_.filter) seconds = std::min(seconds, forecast_.filter->seconds(part, queries_));
        if (may_split_queries && rows_ <= held_rows)
            seconds = std::min(seconds, tree_.seconds(rows_, queries_ / ranks_));
        return seconds;
    }

private:
    Forecast forecast_;
    Cost tree_;
    double ranks_;
    double rows_;
    double queries_;
    double mailing_threads_;
    double entries_;
};

}  // namespace

std::optional<BlockPlan> plan_buckets(const Group& group, const Backend& backend, const Job& job,
                                      const Budget& budget, const PlanOverrides& overrides,
                                      double checkpoint_seconds) {
    const int64_t rows = job.train_rows().size();
    if (!Atlas::serves(job.question.metric, job.train.columns()) || overrides.split == Split::queries ||
        overrides.method == Method::filter || job.query_rows().empty())
        return std::nullopt;
    const auto on_all = [&](bool holds) { return group.reduce(Reduction::min, int64_t{holds ? 1 : 0}) == 1; };

    const Shape shape = shape_of(job);
    std::optional<Bucketing> forced;
    std::optional<BlockPlan> plan;
    int64_t held_rows = 0;
    group.agree([&] {
        forced = forced_bucketing();
        if (forced ? forced == Bucketing::off : rows < least_bucketed_rows) return;
        // The engine keeps the groups of its part once more.
        const int64_t group_bytes = job.group_bytes() + job.group_bytes() / group.size();
        plan = allot_blocks(job, budget, budget.memory_bytes - group_bytes, group.size(),
                            overrides.owners_write);
        const int64_t parent_bytes = job.goal.aim == Aim::components ? rows * bytes_of<int64_t> : 0;
        const bool is_plain = !needs_blocks(job.question, job.goal);
        if (!plan) return;
        Budget whole = is_plain ? budget : plan->budget;
        whole.memory_bytes -= parent_bytes;
        held_rows = most_tree_rows(backend, shape, whole, is_plain ? 0 : job.train.row_bytes());
    });
    const bool is_forced = on_all(forced.has_value());
    if (!on_all(plan.has_value()) || (!is_forced && group.size() == 1 && rows <= held_rows))
        return std::nullopt;
    plan->buckets = size_buckets(group, backend, shape, rows, plan->budget);
    if (!plan->buckets) return std::nullopt;

    const Lens train(job.train, job.question.metric);
    const Lens queries(job.queries, job.question.metric);
    // On the sphere a Lens refuses the rows that are to be skipped, and there trees are certain anyway.
    const bool samples = train.is_clear() || !job.goal.skip_invalid;
    const Forecast forecast =
        forecast_together(group, backend, shape, {train, samples ? job.train_rows() : RowRange{}},
                          {queries, samples ? job.query_rows() : RowRange{}}, budget);
    if (!on_all(forecast.tree.has_value())) return std::nullopt;
    const BucketModel model(job, forecast, group.size(), budget.threads);
    std::array seconds{model.with_buckets(plan->buckets->buckets_a_rank),
                       model.without_buckets(static_cast<double>(held_rows), !overrides.split),
                       model.building(), model.a_query()};
    group.reduce(Reduction::max, seconds);
    const auto [with, without, building, a_query] = seconds;
    const bool has_no_choice = !on_all(held_rows > 0);
    const bool risks_much = job.goal.aim == Aim::components && with > checkpoint_seconds;
    if (!is_forced && !has_no_choice && (with >= without || risks_much)) return std::nullopt;

    const BucketSizes& sizes = *plan->buckets;
    plan->part = even_part(job.train_rows(), group.size(), group.rank());
    plan->chunk_rows = overrides.chunk_rows;
    plan->most_entries = std::min(group.reduce(Reduction::min, plan->most_entries), most_held_entries);
    const int64_t entries = job.goal.aim == Aim::nearest ? shape.question.k : std::ssize(job.goal.radii) + 1;
    const int64_t page_rows = sizes.page_rows(job.train.columns(), entries);
    plan->most_block_rows =
        group.reduce(Reduction::min, std::min({plan->most_block_rows, page_rows * group.size(),
                                               overrides.batch_rows.value_or(INT64_MAX)}));
    plan->is_block_fixed = overrides.batch_rows.has_value();
    plan->first_block_rows = plan->is_block_fixed
                                 ? plan->most_block_rows
                                 : std::min(plan->most_block_rows, first_bucket_block_rows * group.size());
    plan->stage_blocks = sizes.tour_pages(group.size());
    plan->stage_seconds = 2 * building;
    plan->stage_queries = 2 * building / a_query;
    return plan;
}

}  // namespace knn
