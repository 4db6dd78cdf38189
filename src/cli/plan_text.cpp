#include "cli/plan_text.hpp"

#include <fmt/format.h>

#include "cli/console.hpp"
#include "cli/values.hpp"

namespace knn::cli {
namespace {

std::string share_of(int64_t used_bytes, int64_t budget_bytes) {
    return fmt::format("{} of {}", format_bytes(used_bytes), format_bytes(budget_bytes));
}

}  // namespace

std::string format_plan(const Plan& plan, std::span<const Placement> ranks) {
    std::vector<std::vector<std::string>> rows{
        {"rank", "training rows", "chunk rows", "passes", "rows are", "memory", "device memory"}};
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
        const RankPlan& own = plan.ranks[rank];
        const Budget& budget = ranks[rank].budget;
        const bool has_device = !ranks[rank].device_uuid.empty();
        const char* const kept = has_device && own.sizes.resident ? "kept on the device"
                                 : own.cached                     ? "kept in memory"
                                                                  : "streamed";
        rows.push_back({std::to_string(rank), format_count(own.part.size()),
                        format_count(own.sizes.chunk_rows), format_count(own.passes), kept,
                        share_of(own.memory_bytes, budget.memory_bytes),
                        has_device ? share_of(own.device_bytes, budget.device_bytes) : "-"});
    }
    return fmt::format("Plan:     {} of up to {}, with {} a batch\n\n{}\n\n",
                       count_of(plan.batches, "batch", "batches"),
                       count_of(plan.batch_rows, "query", "queries"), count_of(plan.rounds, "merge"),
                       format_table(rows, ">>>><>>"));
}

}  // namespace knn::cli
