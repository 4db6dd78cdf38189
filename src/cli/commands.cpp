#include "cli/commands.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace knn::cli {
namespace {

struct Command {
    std::string_view name;
    std::string_view operands;
    std::string_view summary;
    ParseCommand* parse;
    bool needs_ranks = true;
};

/// The search has no name: it is what a command line that starts with an option asks for.
constexpr std::array commands{
    Command{"components", "...", "join rows that lie within a radius of each other", parse_components},
    Command{"devices", "", "show each rank's back end and device", parse_devices},
    Command{"inspect", "SOURCE...", "show shards, shapes and types", parse_inspect, false},
    Command{"generate", "...", "write synthetic shards", parse_generate},
    Command{"verify", "RESULT", "recompute some of a result's queries", parse_verify},
    Command{"predict", "RESULT ...", "classify or regress from a result's neighbours", parse_predict},
    Command{"export", "RESULT ...", "convert a result for another tool", parse_export},
};

Invocation parse_with(ParseCommand* parse, Parser parser) {
    Invocation invocation = parse(parser);
    invocation.quiet = parser.is_quiet();
    invocation.config_text = parser.config_text();
    return invocation;
}

Invocation parse_unnamed(const Arguments& arguments) {
    Arguments names;
    for (const Command& command : commands) names.emplace_back(command.name);
    if (arguments.empty() || arguments.front().starts_with('-')) {
        return parse_with(parse_search, {"knn_mpi", arguments, names});
    }
    throw InputError(
        fmt::format("unknown command '{}'. Use one of {}; or search with --train SOURCE -k K -o OUT.h5. See "
                    "knn_mpi --help.",
                    arguments.front(), fmt::join(names, ", ")));
}

}  // namespace

Invocation parse_command_line(Arguments arguments) {
    // The batch script asks this, to learn whether it can resume the work, and where the checkpoint will be.
    const bool prints_output = std::erase(arguments, "--print-output") > 0;
    // Only the first word can be a command, so that a source may have any name.
    const std::string name = arguments.empty() ? "" : arguments.front();
    const auto* const command = std::ranges::find(commands, name, &Command::name);
    const bool is_named = command != commands.end();
    Invocation invocation;
    try {
        invocation = is_named ? parse_with(command->parse,
                                           {"knn_mpi " + name, {arguments.begin() + 1, arguments.end()}})
                              : parse_unnamed(arguments);
        if (prints_output) return answer(invocation.resumable_output);
    } catch (const InputError&) {
        invocation.mistake = std::current_exception();
    }
    if (prints_output || (is_named && !command->needs_ranks)) invocation.needs_ranks = false;
    return invocation;
}

std::string list_commands() {
    std::string lines;
    for (const Command& command : commands) {
        lines += fmt::format("  knn_mpi {:<21} {}\n", fmt::format("{} {}", command.name, command.operands),
                             command.summary);
    }
    return lines;
}

Invocation answer(const std::string& text) {
    return {.run = [text](const Context& context) { context.console.print(text); }, .needs_ranks = false};
}

}  // namespace knn::cli
