#include "cluster/cost_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace knn {
namespace {

// Round figures for a cluster. They only weigh one plan against another.
constexpr double rank_read_bytes_per_second = 2e9;
constexpr double total_read_bytes_per_second = 5e10;
constexpr double cached_read_bytes_per_second = 1e10;
constexpr double link_bytes_per_second = 5e9;
constexpr double round_latency_seconds = 1e-3;

/// In lists of k entries. A scan without limits finds entries that later ones push out again.
constexpr double unlimited_lists_a_rank = 3;
/// In lists of k entries, for one query over all ranks. Below this, only an opening's time counts.
constexpr double few_enough_lists = 9;
/// Over all queries. Finding and sending so few takes less time than any opening.
constexpr double few_enough_entries = 1e5;
/// An opening spares the network, which other jobs need too, so it may cost this much of the time.
constexpr double tolerated_share = 0.02;
constexpr double tolerated_seconds = 0.03;

double read_bytes_per_second(double ranks) {
    return std::min(rank_read_bytes_per_second, total_read_bytes_per_second / ranks);
}

/// The sizes in a plan, as one rank sees them.
struct Load {
    Load(const PlanRequest& request, const Plan& plan, size_t rank)
        : own(plan.ranks[rank]),
          cost(request.ranks[rank].offer(plan.shape.method).value().cost),
          ranks(static_cast<double>(plan.ranks.size())),
          rows(static_cast<double>(own.part.size())),
          all_queries(static_cast<double>(request.query_rows)),
          batches(static_cast<double>(plan.batches)),
          row_read_seconds(static_cast<double>(plan.shape.columns * element_bytes(plan.shape.train_type)) /
                           read_bytes_per_second(ranks)),
          list_bytes(static_cast<double>(plan.shape.question.k) * sizeof(Neighbor)) {}

    const RankPlan& own;
    const Cost& cost;
    double ranks;
    double rows;
    double all_queries;
    double batches;
    double row_read_seconds;
    double list_bytes;
};

Estimate estimate_rank(const Plan& plan, const Load& load) {
    // The filter's later rounds find little under their limits, but every tree is searched from its root.
    double searches = 1;
    if (plan.shape.method == Method::tree) {
        const auto runs = static_cast<double>(plan.rounds.count());
        const auto held_rows = static_cast<double>(std::max<int64_t>(load.own.sizes.device_rows, 1));
        searches = runs * std::max(std::ceil(load.rows / runs / held_rows), 1.0);
    }
    const double intakes = load.own.sizes.resident ? 1 : load.batches;
    const double queries = load.all_queries * load.own.portion.size();

    // Rank 0 may have to collect the result. Under the training split a query's row and a list of it travel.
    double query_bytes = plan.owners_write ? 0 : load.list_bytes;
    if (plan.split == Split::train) {
        query_bytes +=
            static_cast<double>(plan.shape.columns * element_bytes(plan.shape.query_type)) + load.list_bytes;
    }
    return {static_cast<double>(load.own.passes) * load.rows * load.row_read_seconds,
            intakes * load.rows * load.cost.row_seconds +
                queries * searches * load.cost.seconds_per_query(load.rows / searches),
            load.all_queries * query_bytes * (1 - 1 / load.ranks) / link_bytes_per_second};
}

struct Opening {
    Rounds rounds;
    /// Of the first even run.
    double pilot_share = 0;
    /// What the pilot and the opening find for a query over all ranks, where rows lie in no particular order.
    /// A limit from n rows lets about k of every further n pass.
    double lists = 0;
};

/// Each round ends at `growth` times the rows of the one before. The pilot scans the run that is `depth`
/// before the last.
Opening make_opening(const Plan& plan, double growth, int depth) {
    const auto ranks = static_cast<double>(plan.ranks.size());
    const auto even_rows = static_cast<double>(even_part(plan.ranks.back().part, plan.rounds.even, 0).size());
    Opening opening{{plan.rounds.even}, std::pow(growth, -depth) * (1 - 1 / growth), 1};
    std::vector<double>& cuts = opening.rounds.cuts;
    double first = 1;
    while (even_rows * first >= growth &&
           (std::ssize(cuts) <= depth || ranks * first > growth * opening.pilot_share)) {
        cuts.push_back(first /= growth);
        opening.lists += growth - 1;
    }
    if (std::ssize(cuts) <= depth) return {{plan.rounds.even}};
    opening.lists += ranks * first / opening.pilot_share;

    // Where rows are sorted, a query's owner may have none near it, and the pilot's limit is of no use. A few
    // steeper rounds bound that case, and in others they find next to nothing.
    const double steep = 4 * growth;
    const double harmless_rows = 2 * steep * static_cast<double>(plan.shape.question.k) / ranks;
    while (even_rows * first >= std::max(steep, harmless_rows)) cuts.push_back(first /= steep);
    std::ranges::reverse(cuts);
    opening.rounds.pilot = std::ssize(cuts) - depth;
    return opening;
}

/// What the opening adds to one rank's time for the whole search. It is negative where it pays.
double added_seconds(const Opening& opening, const Plan& plan, const Load& load) {
    const Cost& cost = load.cost;
    const double pilot_rows = opening.pilot_share * load.rows / static_cast<double>(plan.rounds.even);
    double row_seconds = 0;
    if (!load.own.sizes.resident)
        row_seconds = cost.row_seconds + (load.own.cached ? 0 : load.row_read_seconds);
    const double pilot_seconds =
        pilot_rows * (load.batches * row_seconds + load.all_queries / load.ranks * cost.search_seconds);

    // Every round takes in the queries, fetches their lists and shares their limits, while the device waits.
    const double query_round_seconds = cost.row_seconds + load.list_bytes / copied_bytes_per_second +
                                       2 * sizeof(Neighbor) / link_bytes_per_second;
    const double rounds_seconds =
        static_cast<double>(opening.rounds.cuts.size()) *
        (load.batches * round_latency_seconds + load.all_queries * query_round_seconds);
    // Nor does the next batch's scan hide the collecting of this one.
    const double send_seconds = load.list_bytes / link_bytes_per_second;
    const double collect_seconds =
        plan.owners_write ? 0 : load.all_queries * send_seconds * (1 - 1 / load.batches);

    // A forecast may be off by a factor of two, and the saving is what must not be overrated.
    const double spared_lists = load.all_queries * (1 - opening.lists / load.ranks);
    return pilot_seconds + rounds_seconds + collect_seconds -
           spared_lists * (cost.query_seconds / 2 + send_seconds);
}

}  // namespace

std::vector<Portion> portions_by_speed(const PlanRequest& request, Method method) {
    std::vector<double> speeds;
    for (const RankResources& rank : request.ranks) {
        const Cost& cost = rank.offer(method).value().cost;
        speeds.push_back(1 /
                         std::max(cost.seconds_per_query(static_cast<double>(request.train_rows)), 1e-15));
    }
    // All wait for a rank whose forecast was too kind. So one that is far slower than the best gets half of
    // its due, and none if all such ranks together would add little.
    const double slow = std::ranges::max(speeds) / 8;
    double slow_total = 0;
    double fast_total = 0;
    for (const double speed : speeds) (speed < slow ? slow_total : fast_total) += speed;
    for (double& speed : speeds) {
        if (speed < slow) speed = slow_total < fast_total / 10 ? 0 : speed / 2;
    }

    std::partial_sum(speeds.begin(), speeds.end(), speeds.begin());
    std::vector<Portion> portions;
    for (const double sum : speeds)
        portions.push_back({portions.empty() ? 0 : portions.back().end, sum / speeds.back()});
    return portions;
}

Estimate estimate_plan(const PlanRequest& request, const Plan& plan) {
    Estimate slowest;
    for (size_t rank = 0; rank < plan.ranks.size(); ++rank) {
        const Estimate own = estimate_rank(plan, {request, plan, rank});
        if (own.seconds() > slowest.seconds()) slowest = own;
    }
    return slowest;
}

double estimate_match(const PlanRequest& request, int64_t rows) {
    const auto count = static_cast<double>(rows);
    const auto ranks = static_cast<double>(request.ranks.size());
    const int64_t row_bytes = request.shape.columns * element_bytes(request.shape.train_type);
    const auto sent_bytes = static_cast<double>(request.shape.question.k + 1) * sizeof(Neighbor);
    double slowest = 0;
    for (const RankResources& rank : request.ranks) {
        const Cost& cost = rank.filter.value().cost;
        // At the least size that is worth joining, a join takes as long as the plain steps.
        const auto least_rows = static_cast<double>(rank.filter.value().footprint.joined_rows.begin);
        const double joined_share = std::lerp(least_joined_share, 1.0, std::min(least_rows / count, 1.0));
        // The table is read again and again, so one that fits in memory comes from the page cache.
        const double read_rate = request.train_rows <= rank.budget.memory_bytes / row_bytes
                                     ? cached_read_bytes_per_second
                                     : read_bytes_per_second(ranks);
        slowest = std::max(slowest, static_cast<double>(row_bytes) / read_rate +
                                        sent_bytes / link_bytes_per_second + cost.row_seconds +
                                        cost.seconds_per_query(joined_share * count));
    }
    return count * slowest;
}

Rounds choose_opening(const PlanRequest& request, const Plan& plan) {
    // Every round would cost each query another descent of a tree.
    if (plan.split != Split::train || plan.shape.method != Method::filter || plan.batches == 0)
        return plan.rounds;
    if (request.overrides.pilot)
        return *request.overrides.pilot ? make_opening(plan, 2, 0).rounds : plan.rounds;
    const double unlimited_lists = unlimited_lists_a_rank * static_cast<double>(plan.ranks.size());
    const double unlimited_entries = unlimited_lists * static_cast<double>(request.query_rows) *
                                     static_cast<double>(plan.shape.question.k);
    if (unlimited_lists <= few_enough_lists || unlimited_entries <= few_enough_entries) return plan.rounds;

    const double allowance = tolerated_seconds + tolerated_share * estimate_plan(request, plan).seconds();
    const auto even_rows = static_cast<double>(even_part(plan.ranks.back().part, plan.rounds.even, 0).size());
    Rounds best = plan.rounds;
    std::pair best_score(unlimited_lists, 0.0);
    for (const double growth : {2, 4, 8, 16, 32}) {
        for (int depth = 0; depth < 8; ++depth) {
            const Opening opening = make_opening(plan, growth, depth);
            // From fewer than k rows a pilot gets no limit.
            if (opening.pilot_share * even_rows <= static_cast<double>(plan.shape.question.k)) break;
            std::pair score(std::max(opening.lists, few_enough_lists), -HUGE_VAL);
            for (size_t rank = 0; rank < plan.ranks.size(); ++rank)
                score.second = std::max(score.second, added_seconds(opening, plan, {request, plan, rank}));
            if (score.second > allowance || score >= best_score) continue;
            best = opening.rounds;
            best_score = score;
        }
    }
    return best;
}

}  // namespace knn
