#include "index/sharing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/units.hpp"

namespace knn {
namespace {

std::optional<double> share_of(std::span<const Resources> node, int local_rank,
                               std::vector<Limit> Resources::*kind) {
    std::vector<std::vector<Limit>> limits;
    for (const Resources& rank : node) limits.push_back(rank.*kind);
    return tightest_share(limits, local_rank);
}

std::map<int, int> ranks_by_cpu(std::span<const Resources> node) {
    std::map<int, int> ranks;
    for (const Resources& rank : node) {
        for (const int cpu : rank.cpus) ++ranks[cpu];
    }
    return ranks;
}

}  // namespace

std::optional<double> tightest_share(std::span<const std::vector<Limit>> node, int local_rank) {
    std::optional<double> tightest;
    for (const Limit& own : node[local_rank]) {
        // Ranks measure a pool at different moments, and must not together take more than the least seen.
        double amount = own.amount;
        int sharers = 0;
        for (const std::vector<Limit>& limits : node) {
            const auto same = std::ranges::find(limits, own.pool, &Limit::pool);
            if (same == limits.end()) continue;
            amount = std::min(amount, same->amount);
            ++sharers;
        }
        tightest = std::min(tightest.value_or(amount), amount / sharers);
    }
    return tightest;
}

int default_threads(std::span<const Resources> node, int local_rank) {
    const std::map<int, int> ranks = ranks_by_cpu(node);
    double cpus = 0;
    for (const int cpu : node[local_rank].cpus) cpus += 1.0 / ranks.at(cpu);
    cpus = std::min(cpus, share_of(node, local_rank, &Resources::cpu_limits).value_or(cpus));
    // Sixths and the like add up to just under a whole number.
    return std::max(1, static_cast<int>(cpus + 1e-6));
}

int64_t default_memory_bytes(std::span<const Resources> node, int local_rank) {
    constexpr double unknown_bytes = gibibyte;
    constexpr double program_bytes = 100 * mebibyte;
    const double share = share_of(node, local_rank, &Resources::memory_limits).value_or(unknown_bytes);
    // Version 1 cgroups spell "no limit" as a number near 2^63.
    return static_cast<int64_t>(std::min(std::max(0.75 * share - program_bytes, 0.25 * share), 0x1p62));
}

std::string idle_cores_note(std::span<const Resources> node) {
    const auto used = std::ssize(ranks_by_cpu(node));
    double allowed = node.front().allowed_cpus;
    for (const Limit& limit : node.front().cpu_limits) allowed = std::min(allowed, limit.amount);
    if (used == 0 || static_cast<double>(used + 1) > allowed) return {};
    return fmt::format(
        "the launcher bound this node's ranks to {} of its {} CPUs. To use them all, pass --bind-to none to "
        "mpirun, or --cpus-per-task to srun.",
        used, static_cast<int>(allowed));
}

}  // namespace knn
