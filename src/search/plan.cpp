#include "search/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"
#include "core/units.hpp"
#include "search/rank_planner.hpp"

namespace knn {
namespace {

/// The choices that all ranks share.
class Planner {
public:
    explicit Planner(const PlanRequest& request) : request_(request) {
        for (int64_t rank = 0; rank < std::ssize(request.ranks); ++rank) ranks_.emplace_back(request, rank);
    }

    Plan plan() {
        const std::optional<int64_t> forced_rows = request_.overrides.batch_rows;
        const Batching least = batching(forced_rows.value_or(1));
        check_budgets(least);
        for (RankPlanner& rank : ranks_) {
            rank.size_reading(least);
            rank.try_residence(forced_rows ? least : batching(rank.trial_batch_rows()));
        }
        Batching chosen = forced_rows ? least : choose_batching();
        if (chosen.batches > 1) {
            const Batching fair = forced_rows ? least : batching(std::min(preferred_rows(), chosen.rows / 4));
            for (RankPlanner& rank : ranks_) rank.try_caching(fair);
            if (!forced_rows) chosen = choose_batching();
        }
        Plan plan{request_.shape, request_.train_rows, request_.query_rows,
                  chosen.rows,    chosen.batches,      chosen.rounds};
        plan.scattered = request_.scattered;
        for (RankPlanner& rank : ranks_) plan.ranks.push_back(rank.finish(chosen));
        return plan;
    }

private:
    [[nodiscard]] Batching batching(int64_t rows) const {
        rows = std::max<int64_t>(std::min(rows, request_.query_rows), 1);
        int64_t rounds = 1;
        if (const std::optional<int64_t> round_rows = request_.overrides.round_rows) {
            const int64_t longest_part = divide_up(request_.train_rows, std::ssize(ranks_));
            rounds += std::max<int64_t>(longest_part - 1, 0) / *round_rows;
        } else if (ranks_.size() > 1) {
            // One rank has nobody to hear from, and so no use for rounds.
            for (const RankPlanner& rank : ranks_) rounds = std::max(rounds, rank.rounds_wanted(rows));
        }
        const int64_t batches = divide_up(request_.query_rows, rows);
        return {rows, request_.several_items ? std::max<int64_t>(batches, 2) : batches, rounds};
    }

    /// Names the neediest rank among those that fall short, so that one correction is enough.
    void check_budgets(const Batching& least) const {
        for (const auto shortfall : {&RankPlanner::memory_shortfall, &RankPlanner::device_shortfall}) {
            Shortfall worst;
            for (const RankPlanner& rank : ranks_) {
                const Shortfall own = (rank.*shortfall)(least);
                if (own.needed_bytes > worst.needed_bytes) worst = own;
            }
            if (worst.needed_bytes > 0) throw explain(worst);
        }
    }

    [[nodiscard]] InputError explain(const Shortfall& shortfall) const {
        const bool is_small = shortfall.needed_bytes < 16 * mebibyte;
        const bool is_forced = request_.overrides.batch_rows || request_.overrides.chunk_rows;
        return InputError(fmt::format(
            "{0} of {1}{2} is too small for k={3} and {4} columns. The smallest that works is {0} "
            "{5:.0f}{6}{7}.",
            shortfall.option, format_bytes(shortfall.budget_bytes),
            ranks_.size() > 1 ? fmt::format(" on rank {}", shortfall.rank) : "", request_.shape.question.k,
            request_.shape.columns, std::ceil(shortfall.needed_bytes / (is_small ? kibibyte : mebibyte)),
            is_small ? 'K' : 'M', is_forced ? ", unless you lower --batch-rows or --chunk-rows" : ""));
    }

    /// Enough for the back end that wants most.
    [[nodiscard]] int64_t preferred_rows() const {
        int64_t rows = 1;
        for (const RankResources& rank : request_.ranks)
            rows = std::max(rows, rank.footprint.preferred_batch_rows);
        return rows;
    }

    [[nodiscard]] Batching choose_batching() const {
        const auto accepted = [&](int64_t rows) {
            const Batching trial = batching(rows);
            return std::ranges::all_of(ranks_, [&](const RankPlanner& rank) { return rank.accepts(trial); });
        };
        const bool passes_cost = std::ranges::any_of(ranks_, &RankPlanner::pays_for_each_batch);
        const int64_t wanted_rows =
            std::min(request_.query_rows, passes_cost ? request_.query_rows : preferred_rows());
        const Batching most = batching(largest_fitting(1, wanted_rows, accepted));
        // The preferred size fills the device's waves, which an even share of the queries would not.
        if (most.rows >= wanted_rows) return most;
        const int64_t even_rows = divide_up(request_.query_rows, divide_up(request_.query_rows, most.rows));
        return accepted(even_rows) ? batching(even_rows) : most;
    }

    const PlanRequest& request_;
    std::vector<RankPlanner> ranks_;
};

}  // namespace

int RankResources::reader_threads(size_t halvings) const {
    return halvings + 1 < scratch_bytes.size() ? std::max(budget.threads >> halvings, 1) : 1;
}

Plan make_plan(const PlanRequest& request) {
    const PlanOverrides& overrides = request.overrides;
    if (overrides.chunk_rows.value_or(1) < 1) throw InputError("--chunk-rows must be at least 1.");
    if (overrides.batch_rows.value_or(1) < 1) throw InputError("--batch-rows must be at least 1.");
    if (overrides.round_rows.value_or(1) < 1) throw InputError("a round must have at least 1 row.");
    return Planner(request).plan();
}

}  // namespace knn
