#include "storage/export/export.hpp"

#include <fmt/format.h>

#include <optional>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/known_inputs.hpp"
#include "cli/ranks.hpp"
#include "cli/values.hpp"
#include "cluster/search.hpp"
#include "core/encoding.hpp"
#include "storage/input/formats.hpp"
#include "storage/input/listing.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view export_usage =
    R"(Writes a result in another tool's format, with that tool's convention for distances.

Usage: knn_mpi export RESULT --format NAME -o OUT [options]
)";

constexpr std::string_view export_examples = R"(Examples:
  knn_mpi export result.h5 --format big-ann -o truth.bin
  knn_mpi export graph.h5 --format anndata -o graph.h5ad
  knn_mpi export graph.h5 --format csv --train-ids docs.parquet:id -o pairs.csv
)";

enum class ExportFormat { ann_benchmarks, big_ann, ivecs, anndata, csv, parquet };

struct ExportCommand {
    std::string result;
    ExportFormat format = ExportFormat::ann_benchmarks;
    Arguments train;
    Arguments query;
    std::string output;
    IdSources ids;
    bool overwrite = false;
    std::optional<int> threads;
};

/// Its inputs are the result, what the search read, and where the command says that this has moved.
Destination destination_of(const ExportCommand& command, const ResultReader& result, Relay& relay) {
    Destination destination{command.output, command.overwrite, KNN_VERSION, {}, {}, &relay};
    destination.made_from(result);
    destination.protect_inputs_of(result.header());
    for (const std::vector<std::string>* moved : {&command.train, &command.query}) {
        if (moved->empty()) continue;
        for (const ShardName& name : expand_sources(*moved)) destination.inputs.push_back(name.path);
        for (const std::string& list : list_files(*moved)) destination.inputs.push_back(list);
    }
    return destination;
}

void export_with_vectors(const ResultReader& result, const ResultInputs& inputs, int threads,
                         Destination destination) {
    check_question(*inputs.train, inputs.queries(), result.header().question);
    for (const ShardSource* side : {static_cast<const ShardSource*>(inputs.train.get()), &inputs.queries()}) {
        for (const std::string& file : side->catalogue().files()) destination.inputs.push_back(file);
    }
    export_ann_benchmarks(result, *inputs.train, inputs.queries(), threads, destination);
}

/// Collective.
void check_same_rows(const Context& context, const ExportCommand& command, const ResultHeader& header,
                     int threads) {
    const ResultInputs inputs =
        reopen_inputs(context, command.result, header, command.train,
                      command.train.empty() || !header.query ? command.query : command.train);
    KnownInputs known(context.world, *inputs.train, inputs.queries(), header, threads);
    const std::string change = known.change_since(command.result, header.digests);
    on_root(context.world, [&] {
        if (change.empty()) return;
        throw InputError(
            fmt::format("the rows of {} cannot be named from their file, since {}. Give the rows that "
                        "were searched with --train, or their names with --train-ids.",
                        command.result, change));
    });
}

/// The sources of what the training shards call their own rows, as AnnData's do its cells. None unless all
/// have such.
Arguments own_names(const ExportCommand& command, const ResultHeader& header, const Console& console) {
    Arguments sources;
    for (const ShardName& shard : locate_shards(header, command.train, Side::train)) {
        if (!is_file(shard.path)) {
            console.warn(
                {fmt::format("{} is gone, so the rows are named by their numbers. To name them as it "
                             "does, give --train or --train-ids.",
                             shard.path)});
            return {};
        }
        const auto find = format_of(shard.path).row_names;
        const std::optional<ShardName> names = find ? find(shard, header.read_options) : std::nullopt;
        if (!names) return {};
        sources.push_back(names->text());
    }
    return sources;
}

/// Says how rows are numbered, where --train-rows leaves room for doubt.
std::string numbering_note(const ResultHeader& header, ExportFormat format) {
    const int64_t first_row = header.train_range().begin;
    if (first_row == 0) return "";
    if (format != ExportFormat::ann_benchmarks && format != ExportFormat::anndata) {
        return fmt::format(" Row numbers are those of the whole table, and start at {}.", first_row);
    }
    return fmt::format(" Its row 0 is row {} of the whole table.", first_row);
}

void run(const Context& context, const ExportCommand& command) {
    const Group& world = context.world;
    std::optional<ResultReader> result;
    world.agree([&] { result.emplace(command.result); });
    const ResultHeader& header = result->header();

    ResultInputs inputs;
    if (command.format == ExportFormat::ann_benchmarks) {
        on_root(world, [&] { check_ann_benchmarks(*result); });
        inputs = reopen_inputs(context, command.result, header, command.train, command.query);
    }
    const int threads = choose_threads(world, command.threads);
    IdSources ids = command.ids;
    if (command.format == ExportFormat::anndata && ids.empty()) {
        on_root(world, [&] {
            check_anndata(*result);
            ids.train = own_names(command, header, context.console);
        });
        ids.train = decode<Arguments>(world.broadcast(encode(ids.train)));
        // The names are those of the rows as they are now.
        if (!ids.train.empty()) check_same_rows(context, command, header, threads);
    }

    relay_work(context, threads, [&](Relay& relay) {
        ProgressLine progress(context.console, static_cast<double>(header.queries()), "queries");
        Destination destination = destination_of(command, *result, relay);
        destination.progress = [&](double share) { progress.update(share); };
        switch (command.format) {
            case ExportFormat::ann_benchmarks:
                return export_with_vectors(*result, inputs, threads, destination);
            case ExportFormat::big_ann:
                return export_big_ann(*result, destination);
            case ExportFormat::ivecs:
                return export_ivecs(*result, destination);
            case ExportFormat::anndata:
                check_anndata(*result);
                return export_anndata(*result, read_ids(ids, header, destination).train, destination);
            case ExportFormat::csv:
            case ExportFormat::parquet:
                const auto format =
                    command.format == ExportFormat::csv ? TableFormat::csv : TableFormat::parquet;
                return export_table(*result, read_ids(ids, header, destination), format, destination);
        }
    });
    context.console.say(fmt::format(
        "Wrote {}: the {} of {}.{}", command.output,
        header.goal.has_lists() ? "neighbours" : aim_names.at(static_cast<size_t>(header.goal.aim)),
        header.goal.aim == Aim::components ? count_of(header.queries(), "row")
                                           : count_of(header.queries(), "query", "queries"),
        numbering_note(header, command.format)));
}

}  // namespace

Invocation parse_export(Parser& parser) {
    ExportCommand command;
    add_result(parser, command.result);
    parser.value(
        "--format", "NAME", "csv, parquet, anndata, ann-benchmarks, big-ann or ivecs",
        [&](const std::string& name) {
            command.format = static_cast<ExportFormat>(parse_choice(
                "--format", name, {"ann-benchmarks", "big-ann", "ivecs", "anndata", "csv", "parquet"}));
        });
    parser.path("-o,--output", "OUT", command.output, "the file to write");
    add_train_ids(parser, command.ids);
    add_query_ids(parser, command.ids);
    add_header(parser, command.ids.header);
    parser.flag("--overwrite", command.overwrite, "replace an existing file");
    add_moved_inputs(parser, command.train, command.query);
    add_threads(parser, command.threads);
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(export_usage, export_examples));
    require_result(parser);
    parser.require("--format", "csv, parquet, anndata, ann-benchmarks, big-ann or ivecs");
    parser.require("-o", "the file to write");
    if (!command.ids.empty() && command.format < ExportFormat::anndata)
        parser.refuse(
            "this format has only row numbers. Leave out the ids, or choose csv, parquet or anndata");
    if (!command.ids.query.empty() && command.format == ExportFormat::anndata)
        parser.refuse("a graph has one set of rows. Name them with --train-ids");
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
