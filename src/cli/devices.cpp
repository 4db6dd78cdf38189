#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/ranks.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view devices_usage =
    R"(Shows each rank's host, back end and device, and why others are unusable.

Usage: knn_mpi devices [options]
)";

constexpr std::string_view devices_examples = R"(Example:
  mpirun -n 4 knn_mpi devices --backend cuda
)";

struct DevicesCommand {
    SiteOptions placement;
};

std::string rank_table(const std::vector<Placement>& placements) {
    std::vector<std::vector<std::string>> rows{
        {"rank", "host", "back end", "threads", "memory", "allocated", "device"}};
    for (const Placement& place : placements) {
        std::vector<std::string>& row = rows.emplace_back();
        std::string device = place.device;
        if (!place.device_uuid.empty()) {
            device += fmt::format(", {} for this rank, {}", format_bytes(place.budget.device_bytes),
                                  place.device_uuid);
        }
        row = {std::to_string(rows.size() - 2),
               place.host,
               place.backend,
               std::to_string(place.budget.threads),
               format_bytes(place.budget.memory_bytes),
               place.allocated_gpu.empty() ? "-" : "GPU " + place.allocated_gpu,
               place.obstacle.empty() ? device : "-"};
    }
    return format_table(rows, "><<>><<");
}

void print_section(const Console& console, std::string_view heading, const RankTexts& texts) {
    if (texts.entries().empty()) return;
    console.print(fmt::format("\n{}", heading));
    for (const RankTexts::Entry& entry : texts.entries()) {
        console.print(fmt::format("  {}: {}", format_ranks(entry.ranks), entry.text));
    }
}

void run(const Context& context, const DevicesCommand& command) {
    const std::vector<Placement> placements = describe_ranks(context.world, command.placement);
    RankTexts usable;
    RankTexts unusable;
    RankTexts obstacles;
    RankTexts notes;
    for (int rank = 0; rank < std::ssize(placements); ++rank) {
        for (const std::string& line : placements[rank].unusable) unusable.add(rank, line);
        for (const std::string& line : placements[rank].usable) usable.add(rank, line);
        obstacles.add(rank, placements[rank].obstacle);
        notes.add(rank, placements[rank].note);
    }
    context.console.print(rank_table(placements));
    print_section(context.console, "Usable:", usable);
    print_section(context.console, "Unusable:", unusable);
    print_section(context.console, "A search would fail:", obstacles);
    print_section(context.console, "Advice:", notes);
}

}  // namespace

Invocation parse_devices(Parser& parser) {
    DevicesCommand command;
    add_placement(parser, command.placement);
    if (!parser.parse()) return answer(parser.help(devices_usage, devices_examples));
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
