#include "cli/ranks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/values.hpp"

namespace knn::cli {

std::string format_ranks(std::span<const int> ranks) {
    std::string text = ranks.size() == 1 ? "rank " : "ranks ";
    for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
        while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
        text += fmt::format("{}{}", first > 0 ? ", " : "", ranks[first]);
        if (last > first) text += fmt::format("-{}", ranks[last]);
    }
    return text;
}

void RankTexts::add(int rank, const std::string& text) {
    if (text.empty()) return;
    const auto entry = std::ranges::find(entries_, text, &Entry::text);
    if (entry == entries_.end()) {
        entries_.push_back({text, {rank}});
    } else {
        entry->ranks.push_back(rank);
    }
}

std::vector<Placement> announce_ranks(const Context& context, const Placement& placement) {
    constexpr size_t most_lines = 8;
    std::vector<Placement> placements = gather_placements(context.world, placement);
    RankTexts devices;
    RankTexts reasons;
    std::string note;
    for (int rank = 0; rank < std::ssize(placements); ++rank) {
        const Placement& place = placements[rank];
        devices.add(rank, fmt::format("{} on {}, {}, {} a rank", place.backend, place.host, place.device,
                                      count_of(place.budget.threads, "thread")));
        reasons.add(rank, place.reason);
        if (note.empty()) note = place.note;
    }
    const size_t shown = std::min(devices.entries().size(), most_lines);
    for (const RankTexts::Entry& entry : std::span(devices.entries()).first(shown)) {
        context.console.say(fmt::format("Back end: {} ({})", entry.text, format_ranks(entry.ranks)));
    }
    if (shown < devices.entries().size()) {
        context.console.say(fmt::format("          and so on, for {}. knn_mpi devices lists them all.",
                                        count_of(std::ssize(placements), "rank")));
    }
    for (const RankTexts::Entry& entry : reasons.entries()) context.console.say("Why:      " + entry.text);
    if (!note.empty()) context.console.warn({note});
    return placements;
}

int choose_threads(const Group& group, std::optional<int> asked) {
    return place_rank(group, {.backend = BackendKind::cpu, .threads = asked}).placement.budget.threads;
}

void relay_work(const Context& context, int threads, const std::function<void(Relay&)>& work) {
    const Group& world = context.world;
    Relay relay(
        {world.rank(), world.size(), [&](std::string text) { return world.broadcast(std::move(text)); },
         [&](const std::string& text) { return world.gather(text); }},
        threads);
    const std::exception_ptr failure = relay.run([&] { work(relay); });
    world.agree([&] {
        if (failure) std::rethrow_exception(failure);
    });
    if (relay.ranks_used() > 1)
        context.console.say(
            fmt::format("Shared:   {} of {} ranks made the file's parts", relay.ranks_used(), world.size()));
}

}  // namespace knn::cli
