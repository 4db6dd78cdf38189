#pragma once

// What a plan would cost, from the back ends' forecasts. It steers choices that affect only the speed.

#include <vector>

#include "cluster/plan.hpp"

namespace knn {

/// Of all pairs, what a large join scores.
inline constexpr double least_joined_share = 0.55;

/// For Split::queries: each rank's portion, by its speed.
std::vector<Portion> portions_by_speed(const PlanRequest& request, Method method);

/// The slowest rank's.
Estimate estimate_plan(const PlanRequest& request, const Plan& plan);

/// The slowest rank's seconds for a match of a tournament that has so many rows.
double estimate_match(const PlanRequest& request, int64_t rows);

/// The plan's rounds with a pilot and an opening, or without if none would pay.
Rounds choose_opening(const PlanRequest& request, const Plan& plan);

}  // namespace knn
