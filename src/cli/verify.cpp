#include <fmt/format.h>

#include <algorithm>
#include <optional>

#include "cli/commands.hpp"
#include "cli/comparison.hpp"
#include "cli/groups.hpp"
#include "cli/inputs.hpp"
#include "cli/ranks.hpp"
#include "cli/values.hpp"
#include "cluster/search.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view verify_usage =
    R"(Recomputes some of a result's queries with the plain float64 search, and compares
the answers bit for bit. Exits 1 if any differs.

Usage: knn_mpi verify RESULT [options]
)";

constexpr std::string_view verify_examples = R"(Examples:
  knn_mpi verify result.h5
  mpirun -n 8 knn_mpi verify result.h5 --sample 1000 --train 'moved/part.*.h5'
)";

struct VerifyCommand {
    std::string result;
    Arguments train;
    Arguments query;
    Arguments train_groups;
    Arguments query_groups;
    int64_t sample = 100;
    std::optional<int> threads;
};

/// The result's header, with the groups where the command says that they are now.
ResultHeader with_moved_groups(const VerifyCommand& command, ResultHeader header) {
    const auto move = [&](const Arguments& moved, std::vector<std::string>& stored, std::string_view option) {
        if (moved.empty()) return;
        if (stored.empty())
            throw InputError(
                fmt::format("{} was searched without {}. Leave it out.", command.result, option));
        stored = moved;
    };
    move(command.train_groups, header.groups.train, "--train-groups");
    move(command.query_groups, header.groups.query, "--query-groups");
    return header;
}

/// Collective.
Groups reread_groups(const Group& world, const ResultHeader& header) {
    if (header.question.grouping == Grouping::any) return {};
    constexpr std::string_view remedy =
        "If the search's groups have moved, give them with --train-groups and any --query-groups.";
    try {
        Groups groups = SharedGroups(world, header).codes();
        if (groups.digest() == header.groups.digest) return groups;
    } catch (const AgreedError& error) {
        throw AgreedError(fmt::format("{} {}", error.what(), remedy), error.code());
    }
    throw AgreedError(fmt::format("the groups have changed since the search. {}", remedy),
                      ExitCode::bad_input);
}

std::string describe_agreement(const ResultHeader& header, int64_t sample) {
    if (header.goal.has_lists()) return "has the reference's rows and distances, bit for bit";
    if (header.goal.aim == Aim::counts) return "has the reference's counts";
    return sample == header.queries() ? "has the reference's components"
                                      : "gives each row the component of its neighbours by the reference";
}

void run(const Context& context, const VerifyCommand& command) {
    const Group& world = context.world;
    std::optional<ResultReader> result;
    ResultHeader header;
    world.agree([&] { header = with_moved_groups(command, result.emplace(command.result).header()); });
    const ResultInputs inputs = reopen_inputs(context, command.result, header, command.train, command.query);
    on_root(world,
            [&] { check_question(*inputs.train, inputs.queries(), header.question, {}, header.goal.aim); });
    const Groups groups = reread_groups(world, header);

    const int64_t sample = std::min(command.sample, header.queries());
    const int threads = choose_threads(world, command.threads);
    Differences differences;
    {
        ProgressLine progress(context.console,
                              static_cast<double>(sample) * static_cast<double>(header.train_range().size()),
                              "pairs");
        differences = compare_result(world, *result, job_of(header, *inputs.train, inputs.queries(), groups),
                                     sample, threads, [&](double share) { progress.update(share); });
    }
    on_root(world, [&] {
        if (differences.count == 0) return;
        throw Error(fmt::format(
            "{} differs from the reference in {} of the {} checked: {}. If neither the inputs nor the result "
            "changed after the search, this is a fault in knn_mpi or the hardware: please report it.",
            command.result, format_count(differences.count), count_of(sample, "query", "queries"),
            differences.first));
    });
    context.console.say(fmt::format("{} {}: checked {} of {}.", command.result,
                                    describe_agreement(header, sample), format_count(sample),
                                    count_of(header.queries(), "query", "queries")));
}

}  // namespace

Invocation parse_verify(Parser& parser) {
    VerifyCommand command;
    add_result(parser, command.result);
    parser.integer("--sample", command.sample, {}, "the most queries to check (default: 100)");
    add_moved_inputs(parser, command.train, command.query);
    parser.sources("--train-groups", command.train_groups, "the training rows' groups, if they have moved");
    parser.sources("--query-groups", command.query_groups, "the same for the queries");
    add_threads(parser, command.threads);
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(verify_usage, verify_examples));
    require_result(parser);
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
