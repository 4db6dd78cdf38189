#include "cluster/tournament/plan.hpp"

#include <algorithm>

#include "cluster/cost_model.hpp"
#include "core/buffer.hpp"
#include "core/environment.hpp"
#include "index/sizing.hpp"

namespace knn {
namespace {

/// A checkpoint names up to order⁴ / 4 ranges of rows, which rules out higher ones.
constexpr std::array orders{2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31};
/// A stop loses the wave in hand.
constexpr double most_patience_seconds = 120;
/// A tournament must leave at most this share of the estimated time, and save that many seconds.
constexpr double most_time_share = 0.85;
constexpr double least_saved_seconds = 0.5;

/// Empty if the rank cannot hold a match beside its own lists.
std::optional<Holding> hold_match(const PlanRequest& request, const RankResources& rank, const Draw& draw) {
    const int64_t rows = draw.most_match_rows();
    const int64_t own_rows = divide_up(request.train_rows, std::ssize(request.ranks));
    // Of own rows, in one wave: each has a place and a limit. Sizing leaves room for a piece of their lists.
    const int64_t visits = rows + 2 * own_rows;
    Budget budget = rank.budget;
    budget.memory_bytes -= rank.scratch_bytes.front() +
                           own_rows * request.shape.question.k * bytes_of<Neighbor> +
                           visits * (bytes_of<int64_t> + bytes_of<Neighbor>)+2 * rows * bytes_of<Neighbor>;
    if (budget.memory_bytes <= 0) return std::nullopt;
    const Sizing sizing(rank.filter.value().footprint, request.shape, budget, request.overrides.chunk_rows);
    Holding holding = sizing.holding(rows, rows, !sizing.has_device(), sizing.has_device());
    if (holding.sizes.resident != sizing.has_device() || sizing.most_batch_rows(holding) < rows)
        return std::nullopt;
    holding.sizes.batch_rows = rows;
    return holding;
}

/// The plain loop also joins: the CPU wherever a batch meets its own rows, and a device if they are all.
double plain_seconds_with_joins(const PlanRequest& request, const Plan& plain) {
    const Footprint& footprint = request.ranks.front().filter.value().footprint;
    const int64_t parts = std::max(std::ssize(request.ranks), plain.batches);
    const bool joins =
        footprint.joins(request.train_rows / parts) &&
        (footprint.device_bytes_per_row == 0 || (parts == 1 && plain.ranks.front().sizes.resident));
    return estimate_plan(request, plain).seconds() *
           (joins ? 1 - (1 - least_joined_share) / static_cast<double>(parts) : 1);
}

}  // namespace

std::optional<TournamentPlan> plan_tournament(const PlanRequest& request, const Plan& plain,
                                              std::span<const WorkItem> work, double checkpoint_seconds) {
    const std::optional<size_t> forced =
        choice_from_environment("KNN_TOURNAMENT", {"off", "2", "3", "5", "7"});
    const PlanOverrides& overrides = request.overrides;
    const int64_t ranks = std::ssize(request.ranks);
    if (forced == 0 || plain.shape.method != Method::filter || (ranks > 1 && !overrides.owners_write))
        return std::nullopt;
    if (!forced && (overrides.split || overrides.batch_rows || overrides.round_rows)) return std::nullopt;

    const double patience =
        forced ? most_patience_seconds : std::min(checkpoint_seconds, most_patience_seconds);
    const double plain_seconds = plain_seconds_with_joins(request, plain);
    std::optional<TournamentPlan> best;
    for (const int64_t order : orders) {
        if (order * order > request.train_rows || (forced && order != orders.at(*forced - 1))) continue;
        const Draw draw({request.first_train_row, request.first_train_row + request.train_rows}, order);
        const std::optional<int64_t> played = draw.played_before(work);
        if (!played) continue;
        TournamentPlan plan{draw, *played, {}, patience};
        bool is_joined = true;
        for (const RankResources& rank : request.ranks) {
            if (const std::optional<Holding> holding = hold_match(request, rank, draw))
                plan.holdings.push_back(*holding);
            is_joined = is_joined && rank.filter.value().footprint.joins(draw.most_match_rows());
        }
        const double wave_seconds = estimate_match(request, draw.most_match_rows());
        plan.estimated_seconds =
            wave_seconds * static_cast<double>(divide_up(draw.matches() - *played, ranks));
        const bool pays = is_joined && wave_seconds <= patience / 4 &&
                          plan.estimated_seconds <=
                              std::min(most_time_share * plain_seconds, plain_seconds - least_saved_seconds);
        if (std::ssize(plan.holdings) == ranks && (forced || pays) &&
            (!best || plan.estimated_seconds < best->estimated_seconds))
            best = std::move(plan);
    }
    return best;
}

}  // namespace knn
