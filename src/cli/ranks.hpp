#pragma once

// Where the ranks run, and what they do when there is no search.

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cli/commands.hpp"
#include "cluster/placement.hpp"
#include "storage/export/relay.hpp"

namespace knn::cli {

/// "rank 3", "ranks 0-3, 8". `ranks` ascends.
std::string format_ranks(std::span<const int> ranks);

/// Each text once, in order of first appearance, with the ranks that have it. Empty texts are left out.
class RankTexts {
public:
    struct Entry {
        std::string text;
        std::vector<int> ranks;
    };

    /// Call it with ascending ranks.
    void add(int rank, const std::string& text);

    [[nodiscard]] const std::vector<Entry>& entries() const { return entries_; }

private:
    std::vector<Entry> entries_;
};

/// Collective. Says in a few lines which devices are used and why, and returns gather_placements().
std::vector<Placement> announce_ranks(const Context& context, const Placement& placement);

/// Collective. This rank's threads for work that uses no back end.
int choose_threads(const Group& group, std::optional<int> asked);

/// Collective. Runs `work` on rank 0 and its helpers, and fails on every rank if it throws on rank 0.
void relay_work(const Context& context, int threads, const std::function<void(Relay&)>& work);

}  // namespace knn::cli
