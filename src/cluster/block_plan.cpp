#include "cluster/block_plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/buffer.hpp"
#include "core/lens.hpp"
#include "index/sizing.hpp"

namespace knn {
namespace {

/// An entry of a list of any length: in its store, on its way between ranks, and gathered for writing.
constexpr int64_t held_entry_bytes = 2 * PairStore::bytes_per_entry;
constexpr int64_t least_held_entries = 1024;

/// With so many queries a rank, exchanging them costs more than reading every training row.
constexpr int64_t many_queries = 4096;

/// For a rank. Where rows are streamed, it is large enough for the scan to take longer than the reading.
constexpr int64_t first_held_block_rows = 256;
constexpr int64_t first_streamed_block_rows = 8192;
constexpr int64_t first_streamed_device_block_rows = 1 << 19;

/// Divides one rank's memory.
class Allotter {
public:
    Allotter(const Backend& backend, const Job& job, const Budget& budget, const PlanOverrides& overrides)
        : backend_(backend),
          job_(job),
          budget_(budget),
          chunk_rows_(overrides.chunk_rows),
          owners_write_(overrides.owners_write) {}

    /// What every rank holds for all rows.
    [[nodiscard]] int64_t whole_table_bytes() const {
        return job_.group_bytes() +
               (job_.goal.aim == Aim::components ? job_.train_rows().size() * bytes_of<int64_t> : 0);
    }

    /// With only this rank's limits on the blocks. Empty if the memory is too small.
    [[nodiscard]] std::optional<BlockPlan> plan(RowRange part, int ranks, int64_t memory_bytes) const {
        std::optional<BlockPlan> begun =
            allot_blocks(job_, budget_, memory_bytes - whole_table_bytes(), ranks, owners_write_);
        if (!begun) return std::nullopt;
        BlockPlan& plan = *begun;
        plan.part = part;
        plan.chunk_rows = chunk_rows_;
        const int64_t spare_bytes = plan.budget.memory_bytes;

        // The engine finds a query's own group quickly only among rows in memory.
        const int64_t part_bytes = part.size() * job_.train.row_bytes();
        plan.holds_part =
            part_bytes <= spare_bytes / 3 * (job_.question.grouping == Grouping::same ? 2 : 1) &&
            suffices(spare_bytes - part_bytes, part.size());
        if (plan.holds_part) plan.most_entries = std::min(plan.most_entries, most_held_entries);
        plan.budget.memory_bytes = spare_bytes - (plan.holds_part ? part_bytes : 0);
        return suffices(plan.budget.memory_bytes, part.size()) ? std::optional(plan) : std::nullopt;
    }

    [[nodiscard]] InputError refusal(RowRange part, int ranks) const {
        int64_t enough = divide_up(budget_.memory_bytes + 1, mebibyte);
        while (!plan(part, ranks, enough * mebibyte)) enough += divide_up(enough, 8);
        const std::string cause =
            2 * whole_table_bytes() < budget_.memory_bytes
                ? ""
                : fmt::format(": every rank holds the {} of all rows, which take {}",
                              job_.goal.aim == Aim::components ? "components" : "groups",
                              format_bytes(whole_table_bytes()));
        return InputError(fmt::format("--memory of {} is too small for this question{}. Give at least {}M.",
                                      format_bytes(budget_.memory_bytes), cause, enough));
    }

private:
    /// Whether an engine of so many rows can work in so many bytes, whichever method it chooses.
    [[nodiscard]] bool suffices(int64_t bytes, int64_t rows) const {
        // It exchanges queries in an eighth, and keeps each row's group and, if it picks rows, their numbers.
        const bool picks = job_.goal.skip_invalid || job_.question.grouping == Grouping::same;
        const int64_t row_bytes = (job_.question.grouping != Grouping::any ? 8 : 0) + (picks ? 16 : 0);
        const Budget budget{budget_.threads, bytes - bytes / 8 - rows * row_bytes, INT64_MAX};
        if (budget.memory_bytes < 1) return false;

        Shape shape = shape_of(job_);
        const Forecast offers = backend_.forecast(shape, {nullptr, 0, shape.columns, shape.train_type},
                                                  {nullptr, 0, shape.columns, shape.query_type});
        return std::ranges::all_of(std::array{Method::filter, Method::tree}, [&](Method method) {
            if (!(method == Method::tree ? offers.tree : offers.filter)) return true;
            shape.method = method;
            const Sizing sizing(backend_.footprint(shape), shape, budget, chunk_rows_);
            const int64_t some_rows = std::max<int64_t>(rows, 1);
            return sizing.most_batch_rows(sizing.holding(some_rows, some_rows, false, false)) > 0;
        });
    }

    const Backend& backend_;
    const Job& job_;
    Budget budget_;
    std::optional<int64_t> chunk_rows_;
    bool owners_write_;
};

}  // namespace

int64_t Job::group_bytes() const {
    return (std::ssize(train_groups.codes) +
            (&query_groups == &train_groups ? 0 : std::ssize(query_groups.codes))) *
           bytes_of<int32_t>;
}

Shape shape_of(const Job& job) {
    const Lens train(job.train, job.question.metric);
    Shape shape{job.question, train.columns(), train.type(), Lens(job.queries, job.question.metric).type()};
    shape.question.metric = searched_metric(job.question.metric);
    constexpr int64_t most_collected_pairs = 16;
    shape.question.k = job.goal.aim == Aim::nearest ? job.question.k + 1 : most_collected_pairs;
    shape.aim = job.goal.aim;
    if (shape.aim != Aim::nearest) shape.collected_key = job.question.limit().key;
    return shape;
}

std::optional<BlockPlan> allot_blocks(const Job& job, const Budget& budget, int64_t memory_bytes, int ranks,
                                      bool owners_write) {
    BlockPlan plan{.reader_threads = budget.threads, .budget = budget};
    const auto scratch_bytes = [&] {
        return job.train.scratch_bytes(plan.reader_threads) + job.queries.scratch_bytes(plan.reader_threads);
    };
    while (plan.reader_threads > 1 && scratch_bytes() > memory_bytes / 4) plan.reader_threads /= 2;
    const int64_t spare_bytes = memory_bytes - scratch_bytes();
    const int64_t block_bytes = spare_bytes / 4;
    plan.budget.memory_bytes = spare_bytes - block_bytes;

    const int64_t list_bytes = job.goal.aim == Aim::pairs ? block_bytes / 2 : 0;
    plan.most_entries = list_bytes / held_entry_bytes;
    if (job.goal.aim == Aim::pairs && plan.most_entries < least_held_entries) return std::nullopt;

    // A query's row and answer lie on the rank that asks it, and the answer perhaps again on rank 0.
    constexpr int64_t bookkeeping_bytes = 64;
    const int64_t answer_bytes = job.goal.aim == Aim::nearest
                                     ? job.question.k * bytes_of<Neighbor>
                                     : (std::ssize(job.goal.radii) + 2) * bytes_of<int64_t>;
    const int64_t asked_bytes = job.queries.row_bytes() + answer_bytes + bookkeeping_bytes;
    if (block_bytes - list_bytes < asked_bytes + answer_bytes) return std::nullopt;
    const int64_t gathered_bytes = !owners_write                ? answer_bytes
                                   : job.goal.aim == Aim::pairs ? bytes_of<int64_t>
                                                                : 0;
    plan.most_block_rows = (block_bytes - list_bytes) / (divide_up(asked_bytes, ranks) + gathered_bytes);
    return plan;
}

bool needs_blocks(const Question& question, const Goal& goal) {
    return goal.aim != Aim::nearest || question.grouping != Grouping::any || goal.skip_invalid;
}

BlockPlan plan_blocks(const Group& group, const Backend& backend, const Job& job, const Budget& budget,
                      const PlanOverrides& overrides) {
    const RowRange rows = job.train_rows();
    const int64_t ranks = group.size();
    const Allotter allotter(backend, job, budget, overrides);
    const auto on_all = [&](bool holds) { return group.reduce(Reduction::min, int64_t{holds ? 1 : 0}) == 1; };

    std::optional<BlockPlan> with_all_rows;
    group.agree([&] { with_all_rows = allotter.plan(rows, group.size(), budget.memory_bytes); });
    const bool fit_device =
        budget.device_bytes == 0 || rows.size() * job.train.row_bytes() <= budget.device_bytes / 3;
    const bool suits_queries = on_all(with_all_rows && with_all_rows->holds_part && fit_device) &&
                               ranks > 1 &&
                               job.query_rows().size() >= std::min(rows.size(), many_queries * ranks);
    const Split split = overrides.split.value_or(suits_queries ? Split::queries : Split::train);

    BlockPlan plan;
    group.agree([&] {
        const RowRange part = split == Split::train ? even_part(rows, ranks, group.rank()) : rows;
        const std::optional<BlockPlan> own = allotter.plan(part, group.size(), budget.memory_bytes);
        if (!own) throw allotter.refusal(part, group.size());
        plan = *own;
    });
    plan.split = split;
    plan.method = overrides.method;
    plan.most_entries = group.reduce(Reduction::min, plan.most_entries);
    plan.most_block_rows = group.reduce(
        Reduction::min, std::min(plan.most_block_rows, overrides.batch_rows.value_or(INT64_MAX)));
    const int64_t first_rows = plan.holds_part            ? first_held_block_rows
                               : budget.device_bytes == 0 ? first_streamed_block_rows
                                                          : first_streamed_device_block_rows;
    plan.first_block_rows = group.reduce(
        Reduction::max,
        std::min(plan.most_block_rows,
                 overrides.batch_rows.value_or(first_rows * (split == Split::queries ? ranks : 1))));
    plan.is_block_fixed = overrides.batch_rows.has_value();
    return plan;
}

BlockPace::BlockPace(const BlockPlan& plan, double checkpoint_seconds)
    : rows_(plan.first_block_rows),
      most_rows_(plan.most_block_rows * plan.stage_blocks),
      is_fixed_(plan.is_block_fixed && plan.stage_blocks == 1),
      checkpoint_seconds_(checkpoint_seconds) {
    if (plan.stage_blocks == 1) return;
    // Starting small would pay for several more stages.
    const double times = std::clamp(checkpoint_seconds / 2 / plan.stage_seconds, 1.0, 16.0);
    rows_ =
        static_cast<int64_t>(std::clamp(times * plan.stage_queries, 1.0, static_cast<double>(most_rows_)));
}

RowRange BlockPace::next(RowRange left) const {
    // A small remainder is not worth a block of its own.
    const bool takes_all = left.size() <= std::min(rows_ + rows_ / 2, most_rows_);
    return {left.begin, takes_all ? left.end : left.begin + rows_};
}

void BlockPace::took(int64_t rows, double seconds) {
    constexpr double most_growth = 16;
    seconds = std::max(seconds, 1e-6);
    quickest_seconds_ = std::min(quickest_seconds_, seconds);
    if (!is_fixed_) {
        // Fixed costs should be an eighth of the time at most. For checkpoints' sake they may be half.
        const double wanted = std::max({std::clamp(checkpoint_seconds_ / 4, 0.25, 2.0), 2 * quickest_seconds_,
                                        std::min(8 * quickest_seconds_, checkpoint_seconds_ / 2)});
        const auto fitting =
            static_cast<int64_t>(static_cast<double>(rows) * std::min(wanted / seconds, most_growth));
        // A block that was cut short, and was quick, says nothing against the size that was asked for.
        rows_ = std::clamp<int64_t>(seconds < wanted ? std::max(fitting, rows_) : fitting, 1, most_rows_);
    }
    expected_seconds_ =
        seconds * std::min(static_cast<double>(rows_) / static_cast<double>(rows), most_growth);
}

}  // namespace knn
