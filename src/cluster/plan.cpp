#include "cluster/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "cluster/cost_model.hpp"
#include "cluster/rank_planner.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

/// What the model leaves out: under the query split every rank opens every shard, and trees need setting up.
double start_seconds(Way way) {
    constexpr double each = 2e-3;
    return (way.split == Split::queries ? each : 0) + (way.method == Method::tree ? each : 0);
}

/// The choices that all ranks share, for one way to search.
class Planner {
public:
    /// The number of even rounds in `opening` is ignored.
    Planner(const PlanRequest& request, Way way, Rounds opening = {})
        : request_(request), way_(way), opening_(std::move(opening)) {
        const std::vector<Portion> portions = way.split == Split::queries
                                                  ? portions_by_speed(request, way.method)
                                                  : std::vector<Portion>(request.ranks.size());
        for (int64_t rank = 0; rank < std::ssize(request.ranks); ++rank)
            ranks_.emplace_back(request, way, rank, portions[rank]);
        fastest_rank_ = std::ranges::max_element(portions, {}, &Portion::size) - portions.begin();
    }

    /// That of the neediest rank among those that fall short, so that one correction is enough.
    [[nodiscard]] Shortfall shortfall() const {
        const Batching least = least_batching();
        Shortfall worst;
        for (const auto of_rank : {&RankPlanner::memory_shortfall, &RankPlanner::device_shortfall}) {
            for (const RankPlanner& rank : ranks_) {
                const Shortfall own = (rank.*of_rank)(least);
                if (own.needed_bytes > worst.needed_bytes) worst = own;
            }
            if (worst.exists()) break;
        }
        return worst;
    }

    /// Once only, and only if there is no shortfall.
    Plan plan() {
        const std::optional<int64_t> forced_rows = request_.overrides.batch_rows;
        const Batching least = least_batching();
        // A batching asks every rank, and most ranks try the same size.
        std::map<int64_t, Batching> trials;
        for (RankPlanner& rank : ranks_) {
            rank.size_reading(least);
            const auto [trial, is_new] = trials.try_emplace(forced_rows.value_or(rank.trial_batch_rows()));
            if (is_new) trial->second = batching(trial->first);
            rank.try_residence(trial->second);
        }
        Batching chosen = forced_rows ? least : choose_batching();
        if (chosen.batches > 1) {
            const Batching fair = forced_rows ? least : batching(std::min(preferred_rows(), chosen.rows / 4));
            for (RankPlanner& rank : ranks_) rank.try_caching(fair);
            if (!forced_rows) chosen = choose_batching();
        }
        return finish(chosen);
    }

private:
    Plan finish(const Batching& chosen) {
        Plan plan{request_.shape, request_.train_rows, request_.query_rows,
                  chosen.rows,    chosen.batches,      chosen.rounds};
        plan.shape.method = way_.method;
        plan.split = way_.split;
        plan.scattered = request_.scattered;
        plan.owners_write = request_.overrides.owners_write;
        plan.first_train_row = request_.first_train_row;
        for (RankPlanner& rank : ranks_) plan.ranks.push_back(rank.finish(chosen));
        return plan;
    }

    [[nodiscard]] Batching least_batching() const {
        return batching(request_.overrides.batch_rows.value_or(1));
    }

    [[nodiscard]] Batching batching(int64_t rows) const {
        rows = std::max<int64_t>(std::min(rows, request_.query_rows), 1);
        const int64_t parts = way_.split == Split::train ? std::ssize(ranks_) : 1;
        Rounds rounds = opening_;
        rounds.even = 1;
        if (const std::optional<int64_t> round_rows = request_.overrides.round_rows) {
            rounds.even += std::max<int64_t>(divide_up(request_.train_rows, parts) - 1, 0) / *round_rows;
        } else if (parts > 1) {
            // A rank that has all the rows has nobody to hear from, and so no use for rounds.
            for (const RankPlanner& rank : ranks_)
                rounds.even = std::max(rounds.even, rank.rounds_wanted(rows));
        }
        const int64_t batches = divide_up(request_.query_rows, rows);
        return {rows, request_.several_items ? std::max<int64_t>(batches, 2) : batches, std::move(rounds)};
    }

    /// Enough for the back end that wants most or, where queries are divided, for the one that gets most.
    [[nodiscard]] int64_t preferred_rows() const {
        if (way_.split == Split::queries) return ranks_[fastest_rank_].preferred_batch_rows();
        int64_t rows = 1;
        for (const RankPlanner& rank : ranks_) rows = std::max(rows, rank.preferred_batch_rows());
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
        Batching most = batching(largest_fitting(1, wanted_rows, accepted));
        // The preferred size fills the device's waves, which an even share of the queries would not.
        if (most.rows >= wanted_rows) return most;
        const int64_t even_rows = divide_up(request_.query_rows, divide_up(request_.query_rows, most.rows));
        return accepted(even_rows) ? batching(even_rows) : most;
    }

    const PlanRequest& request_;
    Way way_;
    Rounds opening_;
    std::vector<RankPlanner> ranks_;
    int64_t fastest_rank_ = 0;
};

InputError explain(const PlanRequest& request, const Shortfall& shortfall) {
    const bool is_small = shortfall.needed_bytes < 16 * mebibyte;
    const bool is_forced = request.overrides.batch_rows || request.overrides.chunk_rows;
    return InputError(fmt::format(
        "{0} of {1}{2} is too small for k={3} and {4} columns. The smallest that works is {0} {5:.0f}{6}{7}.",
        shortfall.option, format_bytes(shortfall.budget_bytes),
        request.ranks.size() > 1 ? fmt::format(" on rank {}", shortfall.rank) : "", request.shape.question.k,
        request.shape.columns, std::ceil(shortfall.needed_bytes / (is_small ? kibibyte : mebibyte)),
        is_small ? 'K' : 'M', is_forced ? ", unless you lower --batch-rows or --chunk-rows" : ""));
}

/// The device is checked last, so a plan that lacks only that is nearer to working.
bool is_easier_to_mend(const Shortfall& a, const Shortfall& b) {
    return std::pair(a.option == "--memory", a.needed_bytes) <
           std::pair(b.option == "--memory", b.needed_bytes);
}

std::vector<Method> methods_to_weigh(const PlanRequest& request) {
    std::vector<Method> methods;
    for (const Method method : {Method::filter, Method::tree}) {
        const auto offers = [&](const RankResources& rank) { return rank.offer(method).has_value(); };
        if (request.overrides.method.value_or(method) == method && std::ranges::all_of(request.ranks, offers))
            methods.push_back(method);
    }
    if (methods.empty())
        throw InputError("no method suits both this search and every rank. Try another --backend.");
    return methods;
}

std::vector<Way> ways_to_weigh(const PlanRequest& request) {
    std::vector<Split> splits{request.overrides.split.value_or(Split::train)};
    if (!request.overrides.split && request.ranks.size() > 1) splits.push_back(Split::queries);
    std::vector<Way> ways;
    for (const Split split : splits) {
        for (const Method method : methods_to_weigh(request)) ways.push_back({split, method});
    }
    return ways;
}

int64_t most_passes(const Plan& plan) {
    return std::ranges::max(plan.ranks, {}, &RankPlan::passes).passes;
}

/// An opening takes a little memory, and is not worth another pass or a part that no longer stays.
Plan with_opening(const PlanRequest& request, Plan plan) {
    Rounds opening = choose_opening(request, plan);
    if (!opening.has_pilot()) return plan;
    Planner planner(request, {plan.split, plan.shape.method}, std::move(opening));
    if (planner.shortfall().exists()) return plan;
    Plan opened = planner.plan();
    for (size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const RankPlan& before = plan.ranks[rank];
        const RankPlan& after = opened.ranks[rank];
        if (after.passes > before.passes || (before.sizes.resident && !after.sizes.resident)) return plan;
    }
    return opened;
}

}  // namespace

std::string_view split_name(Split split) {
    return split == Split::train ? "train" : "queries";
}

std::string_view method_name(Method method) {
    return method == Method::filter ? "filter" : "tree";
}

int RankResources::reader_threads(size_t halvings) const {
    return halvings + 1 < scratch_bytes.size() ? std::max(budget.threads >> halvings, 1) : 1;
}

Plan make_plan(const PlanRequest& request) {
    const PlanOverrides& overrides = request.overrides;
    if (overrides.chunk_rows.value_or(1) < 1) throw InputError("--chunk-rows must be at least 1.");
    if (overrides.batch_rows.value_or(1) < 1) throw InputError("--batch-rows must be at least 1.");
    if (overrides.round_rows.value_or(1) < 1) throw InputError("a round must have at least 1 row.");

    std::optional<Plan> best;
    double best_seconds = 0;
    std::vector<Alternative> alternatives;
    std::vector<Shortfall> shortfalls;
    for (const Way way : ways_to_weigh(request)) {
        Planner planner(request, way);
        if (const Shortfall shortfall = planner.shortfall(); shortfall.exists()) {
            shortfalls.push_back(shortfall);
            alternatives.push_back({way.split, way.method});
            continue;
        }
        Plan plan = with_opening(request, planner.plan());
        const Estimate estimate = estimate_plan(request, plan);
        alternatives.push_back({way.split, way.method, estimate, most_passes(plan)});
        const double seconds = estimate.seconds() + start_seconds(way);
        if (best && seconds >= best_seconds) continue;
        best = std::move(plan);
        best_seconds = seconds;
    }
    if (!best) throw explain(request, std::ranges::min(shortfalls, is_easier_to_mend));
    best->alternatives = std::move(alternatives);
    return std::move(*best);
}

}  // namespace knn
