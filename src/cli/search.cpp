#include "cluster/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/known_inputs.hpp"
#include "cli/plan_text.hpp"
#include "cli/ranks.hpp"
#include "cli/report.hpp"
#include "cli/signals.hpp"
#include "cli/values.hpp"
#include "cluster/work.hpp"
#include "storage/checkpoint/fingerprint.hpp"
#include "storage/checkpoint/search_output.hpp"
#include "storage/checkpoint/stamps.hpp"
#include "storage/file/output_path.hpp"
#include "storage/input/listing.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {
namespace {

/// The other commands go between the braces.
constexpr std::string_view search_usage =
    R"(Exact k-nearest-neighbour search, on one computer or a cluster.

Usage:
  knn_mpi --train SOURCE... [--query SOURCE...] -k K -o OUT.h5 [options]
  knn_mpi                       check this installation on generated data
{}
Each command has its own --help, and runs under mpirun, under srun or alone.

A SOURCE is PATH[:DATASET], where PATH is a file, a folder, a quoted glob, or @LIST,
a text file of one source a line. Several are one table, with rows numbered from 0.
Files are HDF5 (netCDF-4, AnnData, MATLAB 7.3), .npy, .fvecs, .fbin, or text such as CSV.
)";

constexpr std::string_view search_examples = R"(Examples:
  The 10 nearest training rows to each query:
    knn_mpi --train base.h5:x --query queries.h5:x -k 10 -o result.h5

  Each row's 30 nearest other rows by cosine, over many shards and four GPUs:
    mpirun -n 4 --bind-to none knn_mpi --train 'part.*.h5:embedding' -k 30 \
        --metric cosine -o graph.h5

  Each particle's 32 nearest others, in a periodic box of side 100:
    knn_mpi --train 'snap.*.hdf5:PartType1/Coordinates' -k 32 --box 100 -o near.h5

  How a search would use memory and disk, without running it:
    knn_mpi --train 'part.*.h5' -k 100 -o result.h5 --memory 8G --dry-run

Exit codes: 0 done, 2 bad usage or input, 75 stopped and resumable, 1 any other failure.
)";

struct SearchCommand : JobOptions {
    int64_t k = 0;
    bool include_self = false;

    /// What it asks of rows with so many columns, not yet checked. A box with no periodic column is none.
    [[nodiscard]] Question question(int64_t columns) const {
        return {metric, k, query.empty() && !include_self, box_of(box, columns)};
    }
};

/// The files that the search reads besides its shards.
std::vector<std::string> other_inputs(const SearchCommand& command) {
    std::vector<std::string> files = list_files(command.train);
    std::ranges::copy(list_files(command.query), std::back_inserter(files));
    if (!command.config.empty()) files.push_back(command.config);
    std::ranges::transform(files, files.begin(), absolute_path);
    return files;
}

/// Every file that no output may replace.
std::vector<std::string> input_files(const ResultHeader& header, const Catalogue& train,
                                     const Catalogue& queries) {
    std::vector<std::string> files = header.other_inputs;
    for (const Catalogue* side : {&train, &queries})
        std::ranges::copy(side->files(), std::back_inserter(files));
    return files;
}

/// Collective: the ranks share the shards, as they did in probing them.
std::string fingerprint_together(const Group& group, const ShardSource& source, RowRange used) {
    std::vector<int64_t> samples(source.catalogue().shards().size());
    const RowRange own = even_part({0, std::ssize(samples)}, group.size(), group.rank());
    let_stamps_settle(source.catalogue());
    group.agree([&] {
        for (int64_t shard = own.begin; shard < own.end; ++shard) {
            stop_if_signalled();
            source.watch(shard);
            samples[shard] = sample_shard(source, shard, used);
        }
    });
    group.reduce(Reduction::sum, samples);
    return side_fingerprint(source, samples);
}

/// Collective. `query` is null when the training rows are the queries.
ResultHeader make_header(const Group& group, const SearchCommand& command, const ShardSource& train,
                         const ShardSource* query) {
    ResultHeader header{command.question(train.columns()), train.catalogue().options(), KNN_VERSION,
                        shard_table(train.catalogue())};
    if (query != nullptr) header.query = shard_table(query->catalogue());
    header.train_rows = command.train_rows;
    header.query_rows = command.query_rows;
    on_root(group, [&] {
        header.other_inputs = other_inputs(command);
        check_question(train, query != nullptr ? *query : train, header.question,
                       {header.train_rows, header.query_rows});
    });

    const std::string of_train = fingerprint_together(group, train, header.train_range());
    // In a self-join the two ranges may differ, and both must be sampled.
    const bool has_own_queries = query != nullptr || header.query_range() != header.train_range();
    const std::string of_queries =
        has_own_queries ? fingerprint_together(group, query != nullptr ? *query : train, header.query_range())
                        : "";
    header.fingerprint = search_fingerprint(header, of_train, of_queries);
    return header;
}

std::string describe_range(const std::optional<RowRange>& range) {
    return range ? fmt::format("; only rows {}:{}", range->begin, range->end) : "";
}

void announce_question(const Console& console, const ResultHeader& header, const Catalogue& train,
                       const std::optional<ShardSource>& query) {
    const Question& question = header.question;
    console.say("Train:    " + describe_table(train) + describe_range(header.train_rows));
    const char* const self = question.exclude_self ? "the training rows, each left out of its own list"
                                                   : "the training rows, each included in its own search";
    console.say("Queries:  " + (query ? describe_table(query->catalogue()) : self) +
                describe_range(header.query_rows));
    console.say(fmt::format("Wanted:   the {} nearest by {} distance{}", format_count(question.k),
                            metric_name(question.metric), describe_box(question.box)));
}

/// Rounded down, so that unfinished work never reads 100%.
std::string percent_done(Pairs pairs, const ResultHeader& header) {
    const double all =
        static_cast<double>(header.train_range().size()) * static_cast<double>(header.queries());
    return fmt::format("{:.1f}%", std::floor(1000 * static_cast<double>(pairs) / all) / 10);
}

std::string stop_message(const std::string& out, const SearchReport& report, const ResultHeader& header) {
    if (report.pairs.total == 0) return "stopped with nothing done. Run it again with --resume.";
    return fmt::format("stopped with {} done, which {} holds. Run it again with --resume to continue.",
                       percent_done(report.pairs.total, header), checkpoint_path(out));
}

/// Collective. Settles what becomes of the files that earlier runs left. False if OUT is this search's result
/// already. Otherwise rank 0 gets an `output` that is ready for lists.
bool open_output(const Context& context, const SearchCommand& command, const ResultHeader& header,
                 std::span<const std::string> inputs, KnownInputs& known,
                 std::unique_ptr<SearchOutput>& output) {
    const Group& world = context.world;
    const auto root_says = [&](bool answer) {
        return world.reduce(Reduction::max, int64_t{answer ? 1 : 0}) != 0;
    };
    std::optional<InputDigests> finished;
    on_root(world, [&] {
        if (!command.report.empty()) check_report(command.report, command.output, inputs);
        const OutputOptions options{command.overwrite, command.resume, command.dry_run, stop_if_signalled};
        output = std::make_unique<SearchOutput>(command.output, header, options, inputs);
        finished = output->finished_inputs();
    });
    std::string change;
    if (root_says(finished.has_value())) {
        change = known.change_since(command.output, finished.value_or(InputDigests{}));
        if (change.empty()) {
            on_root(world, [&] { output->accept_finished(); });
            return false;
        }
    }

    std::optional<InputRecord> saved;
    on_root(world, [&] { saved = output->claim(change); });
    change.clear();
    if (root_says(saved.has_value()))
        change = known.change_since(checkpoint_path(command.output), saved.value_or(InputRecord{}));
    on_root(world, [&] {
        output->begin(change);
        if (!output->discarded().empty())
            context.console.say("Starting: afresh, as --overwrite allows, since " + output->discarded());
    });
    return true;
}

void run(const Context& context, const SearchCommand& command) {
    const Group& world = context.world;
    const Console& console = context.console;
    catch_stop_signals();
    // Whatever can be refused without a device is refused before one is started.
    const ShardSource train(open_side(context, command, Side::train));
    std::optional<ShardSource> query;
    if (!command.query.empty()) query.emplace(open_side(context, command, Side::query));
    const ShardSource& queries = query ? *query : train;
    on_root(world, [&] { check_columns(train.catalogue(), queries.catalogue()); });
    const ResultHeader header = make_header(world, command, train, query ? &*query : nullptr);

    KnownInputs known(world, train, queries, header, choose_threads(world, command.placement.threads));
    std::unique_ptr<SearchOutput> output;
    const std::vector<std::string> inputs = world.is_root()
                                                ? input_files(header, train.catalogue(), queries.catalogue())
                                                : std::vector<std::string>();
    if (!open_output(context, command, header, inputs, known, output)) {
        console.say(fmt::format("{} is already the finished result of this search.", command.output));
        return;
    }
    announce_question(console, header, train.catalogue(), query);
    PlanOptions options{.overrides = command.overrides, .selection = {header.train_rows, header.query_rows}};
    if (const std::string saved = world.broadcast(output ? encode_work(output->work_left()) : "");
        !saved.empty()) {
        options.work_left = decode_work(saved);
        const Pairs done =
            Pairs{header.train_range().size()} * header.queries() - pairs_left(*options.work_left);
        console.say(fmt::format("Resuming: {} is done, in {}", percent_done(done, header),
                                checkpoint_path(command.output)));
    }

    const PlacedRank rank = place_rank(world, command.placement);
    catch_stop_signals();
    const std::vector<Placement> placements = announce_ranks(context, rank.placement);
    options.budget = rank.placement.budget;
    const Plan plan = plan_search(world, *rank.backend, train, queries, header.question, options);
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
        ProgressLine progress(console, static_cast<double>(pairs_left(plan.work)), "pairs");
        const auto record_inputs = [&] {
            InputRecord record = known.record();
            if (output) output->set_inputs(std::move(record));
        };
        report = run_search(world, *rank.backend, known.train(), known.queries(), output.get(), plan,
                            [&progress](double share_done) { progress.update(share_done); },
                            {output.get(), command.checkpoint_seconds, stop_was_signalled, record_inputs});
    }
    if (report.stopped) throw AgreedError(stop_message(command.output, report, header), ExitCode::stopped);
    const Stopwatch commit;
    const InputDigests digests = known.digests();
    on_root(world, [&] { output->commit(digests, options.budget.threads); });

    // The library timed its own call; the user's clock also covers what came before and after it.
    report.seconds.setup += start_up_seconds;
    report.seconds.write += commit.seconds();
    report.seconds.total = world.reduce(Reduction::max, context.stopwatch.seconds());
    if (!command.report.empty()) on_root(world, [&] { write_report(command.report, report, placements); });
    console.say(fmt::format("Wrote {} in {}: /neighbors and /distances, {} x {}", command.output,
                            format_duration(report.seconds.total), format_count(header.queries()),
                            format_count(header.question.k)));
}

}  // namespace

Invocation parse_search(Parser& parser) {
    SearchCommand command;
    bool version = false;
    parser.flag("--version", version, "show the version, back ends and libraries");
    parser.config(command.config);
    add_inputs(parser, command);
    parser.integer("-k", command.k, {}, "neighbours for each query");
    add_metric_and_box(parser, command);
    parser.flag("--include-self", command.include_self, "without --query, let a row be its own neighbour");
    add_reading(parser, command);
    add_output_and_stopping(parser, command, "the result, with /neighbors and /distances");
    add_resources(parser, command);
    if (!parser.parse())
        return answer(parser.help(fmt::format(search_usage, list_commands()), search_examples));
    if (version) return answer(version_text());

    // A job that lost its --train must fail, and not pass as a self-check. The options about checkpoints do
    // not count, because a batch script may add them to whatever it is given.
    if (!parser.has_other_than({"--backend", "--device", "--threads", "--memory", "--device-memory",
                                "--quiet", "--config", "--version", "--resume", "--checkpoint-seconds"})) {
        return {[command](const Context& context) { run_self_check(context, command.placement); }};
    }
    parser.require("--train", "the rows to search");
    parser.require("-k", "the number of neighbours for each query");
    parser.require("-o", "the file for the result");
    return {[command](const Context& context) { run(context, command); }, command.output};
}

}  // namespace knn::cli
