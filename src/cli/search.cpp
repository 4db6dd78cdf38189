#include "search/search.hpp"

#include <fmt/format.h>

#include <optional>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/plan_text.hpp"
#include "cli/ranks.hpp"
#include "cli/report.hpp"
#include "cli/values.hpp"
#include "io/listing.hpp"
#include "io/output_path.hpp"
#include "io/result_writer.hpp"
#include "io/shard_source.hpp"

namespace knn::cli {
namespace {

/// Every file that no output may replace.
std::vector<std::string> input_files(const SearchCommand& command, const Catalogue& train,
                                     const Catalogue& queries) {
    std::vector<std::string> files;
    for (const std::vector<std::string>& more :
         {train.files(), queries.files(), list_files(command.train), list_files(command.query)}) {
        files.insert(files.end(), more.begin(), more.end());
    }
    if (!command.config.empty()) files.push_back(command.config);
    return files;
}

void check_outputs(const SearchCommand& command, const ResultHeader& header,
                   const std::vector<std::string>& inputs) {
    check_output_path(command.output, command.overwrite, inputs);
    if (!command.report.empty()) check_report(command.report, command.output, inputs);
    check_free_space(command.output, result_file_bytes(header));
}

void announce_question(const Console& console, const Question& question, const Catalogue& train,
                       const std::optional<ShardSource>& query) {
    console.say("Train:    " + describe_table(train));
    const char* const self = question.exclude_self ? "the training rows, each left out of its own list"
                                                   : "the training rows, each included in its own search";
    console.say("Queries:  " + (query ? describe_table(query->catalogue()) : self));
    console.say(fmt::format("Wanted:   the {} nearest by {} distance", format_count(question.k),
                            metric_name(question.metric)));
}

}  // namespace

void run(const Context& context, const SearchCommand& command) {
    const Group& world = context.world;
    const Console& console = context.console;

    // Whatever can be refused without a device is refused before one is started.
    const ShardSource train(open_side(context, command, Side::train));
    std::optional<ShardSource> query;
    if (!command.query.empty()) query.emplace(open_side(context, command, Side::query));
    const ShardSource& queries = query ? *query : train;
    const Question question{command.metric, command.k, !query && !command.include_self};

    ResultHeader header{question, train.catalogue().options(), KNN_VERSION};
    std::optional<ResultWriter> writer;
    on_root(world, [&] {
        check_question(train, queries, question);
        header.train = shard_table(train.catalogue());
        if (query) header.query = shard_table(query->catalogue());
        const std::vector<std::string> inputs = input_files(command, train.catalogue(), queries.catalogue());
        check_outputs(command, header, inputs);
        if (!command.dry_run)
            console.warn(writer.emplace(command.output, header, command.overwrite, inputs).warnings());
    });
    announce_question(console, question, train.catalogue(), query);

    const PlacedRank rank = place_rank(world, command.placement);
    const std::vector<Placement> placements = announce_ranks(context, rank.placement);
    const Plan plan = plan_search(world, *rank.backend, train, queries, question,
                                  {rank.placement.budget, command.overrides});
    if (command.dry_run) {
        on_root(world, [&] {
            console.print(fmt::format("{}Disk:     {} for {}. This was a dry run: nothing was written.",
                                      format_plan(plan, placements), format_bytes(result_file_bytes(header)),
                                      command.output));
        });
        return;
    }

    const double start_up_seconds = world.reduce(Reduction::max, context.stopwatch.seconds());
    SearchReport report;
    {
        ProgressLine progress(
            console, static_cast<double>(train.rows()) * static_cast<double>(queries.rows()), "pairs");
        report = run_search(world, *rank.backend, train, queries, writer ? &*writer : nullptr, plan,
                            [&progress](double share_done) { progress.update(share_done); });
    }
    const Stopwatch commit;
    on_root(world, [&] { writer->commit(); });

    // The library timed its own call; the user's clock also covers what came before and after it.
    report.seconds.setup += start_up_seconds;
    report.seconds.write += commit.seconds();
    report.seconds.total = world.reduce(Reduction::max, context.stopwatch.seconds());
    if (!command.report.empty()) on_root(world, [&] { write_report(command.report, report, placements); });
    console.say(fmt::format("Wrote {} in {}: /neighbors and /distances, {} x {}", command.output,
                            format_duration(report.seconds.total), format_count(queries.rows()),
                            format_count(question.k)));
}

}  // namespace knn::cli
