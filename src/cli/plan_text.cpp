#include "cli/plan_text.hpp"

#include <fmt/format.h>

#include "cli/console.hpp"
#include "cli/values.hpp"

namespace knn::cli {
namespace {

std::string share_of(int64_t used_bytes, int64_t budget_bytes) {
    return fmt::format("{} of {}", format_bytes(used_bytes), format_bytes(budget_bytes));
}

std::string describe_rounds(const Plan& plan) {
    if (plan.split == Split::queries) return "each divided among the ranks";
    return fmt::format("with {}{} a batch", plan.rounds.has_pilot() ? "a pilot and " : "",
                       count_of(plan.rounds.count(), "merge"));
}

/// The model's reasons: a line for each way to search.
std::string format_alternatives(const Plan& plan) {
    std::vector<std::vector<std::string>> rows{
        {"split", "method", "passes", "read", "scan", "exchange", "estimate", "verdict"}};
    for (const Alternative& way : plan.alternatives) {
        std::vector<std::string>& row = rows.emplace_back();
        row = {std::string(split_name(way.split)), std::string(method_name(way.method))};
        if (!way.estimate) {
            row.resize(rows.front().size() - 1, "-");
            row.emplace_back("does not fit the budgets");
            continue;
        }
        const Estimate& estimate = *way.estimate;
        row.push_back(format_count(way.passes));
        for (const double seconds :
             {estimate.read_seconds, estimate.scan_seconds, estimate.exchange_seconds, estimate.seconds()}) {
            row.push_back(format_duration(seconds));
        }
        const bool is_chosen = !plan.tournament && way.split == plan.split && way.method == plan.shape.method;
        row.emplace_back(is_chosen ? "chosen" : "no quicker");
    }
    return fmt::format(
        "Method:   {}, {}. A rough model gives the slowest rank's time:\n\n{}\n\n",
        method_name(plan.shape.method),
        plan.tournament ? "as a tournament" : fmt::format("with --split {}", split_name(plan.split)),
        format_table(rows, "<<>>>>><"));
}

}  // namespace

std::string format_plan(const Plan& plan, std::span<const Placement> ranks) {
    if (const std::optional<TournamentPlan>& tournament = plan.tournament) {
        return format_alternatives(plan) +
               fmt::format("Plan:     {} of up to {} each, which score most pairs once, in about {}\n",
                           count_of(tournament->draw.matches() - tournament->played, "smaller self-join"),
                           count_of(tournament->draw.most_match_rows(), "row"),
                           format_duration(tournament->estimated_seconds));
    }
    std::vector<std::vector<std::string>> rows{{"rank", "training rows", "chunk rows", "passes", "rows are",
                                                "queries a batch", "memory", "device memory"}};
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
        const RankPlan& own = plan.ranks[rank];
        const Budget& budget = ranks[rank].budget;
        const bool has_device = !ranks[rank].device_uuid.empty();
        const char* const kept = has_device && own.sizes.resident   ? "kept on the device"
                                 : own.cached || own.sizes.resident ? "kept in memory"
                                                                    : "streamed";
        rows.push_back({std::to_string(rank), format_count(own.part.size()),
                        format_count(own.sizes.chunk_rows), format_count(own.passes), kept,
                        format_count(own.portion.of({0, plan.batch_rows}).size()),
                        share_of(own.memory_bytes, budget.memory_bytes),
                        has_device ? share_of(own.device_bytes, budget.device_bytes) : "-"});
    }
    return format_alternatives(plan) + fmt::format("Plan:     {} of up to {}, {}\n\n{}\n\n",
                                                   count_of(plan.batches, "batch", "batches"),
                                                   count_of(plan.batch_rows, "query", "queries"),
                                                   describe_rounds(plan), format_table(rows, ">>>><>>>"));
}

std::string format_plan(std::span<const BlockPlan> plans, std::span<const Placement> ranks,
                        const std::string& scratch_folder) {
    std::vector<std::vector<std::string>> rows{
        {"rank", "training rows", "rows are", "memory", "device memory"}};
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
        const Budget& budget = ranks[rank].budget;
        rows.push_back(
            {std::to_string(rank), format_count(plans[rank].part.size()),
             plans[rank].buckets      ? "sorted into buckets"
             : plans[rank].holds_part ? "kept in memory"
                                      : "read as needed",
             "up to " + format_bytes(budget.memory_bytes),
             ranks[rank].device_uuid.empty() ? "-" : "up to " + format_bytes(budget.device_bytes)});
    }
    std::string buckets;
    if (const std::optional<BucketSizes>& sizes = plans.front().buckets) {
        buckets = fmt::format(
            "Method:   tree, in {} by position on each rank. What does not fit in memory waits in {}\n",
            count_of(sizes->buckets_a_rank, "bucket"), scratch_folder);
    }
    return buckets + fmt::format("Plan:     blocks of up to {}, with --split {}\n\n{}\n\n",
                                 count_of(plans.front().most_block_rows, "query", "queries"),
                                 split_name(plans.front().split), format_table(rows, ">><>>"));
}

}  // namespace knn::cli
