#pragma once

#include "cluster/tournament/draw.hpp"
#include "index/holding.hpp"

namespace knn {

struct Plan;
struct PlanRequest;

/// A self-join in matches, each of which one rank scores as a join. A *wave* is a match on every rank.
struct TournamentPlan {
    Draw draw;
    /// By earlier runs.
    int64_t played = 0;
    /// One entry a rank, for the largest match.
    std::vector<Holding> holdings;
    /// A wave that takes longer ends the tournament, and the plain loop does the rest.
    double patience_seconds = 0;
    double estimated_seconds = 0;
};

/// The lists that cross to their owners arrive in pieces of about this size at most.
inline constexpr int64_t tournament_piece_bytes = 32 * mebibyte;

/// Empty unless the search is a self-join of `work` that it would speed up, against the `plain` plan.
std::optional<TournamentPlan> plan_tournament(const PlanRequest& request, const Plan& plain,
                                              std::span<const WorkItem> work, double checkpoint_seconds);

}  // namespace knn
