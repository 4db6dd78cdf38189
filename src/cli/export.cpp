// Rank 0 does the work, which is bound by reading and writing.

#include "storage/export/export.hpp"

#include <fmt/format.h>

#include <optional>

#include "cli/commands.hpp"
#include "cli/inputs.hpp"
#include "cli/ranks.hpp"
#include "cli/values.hpp"
#include "cluster/search.hpp"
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
)";

enum class ExportFormat { ann_benchmarks, big_ann, ivecs, anndata };

struct ExportCommand {
    std::string result;
    ExportFormat format = ExportFormat::ann_benchmarks;
    Arguments train;
    Arguments query;
    std::string output;
    bool overwrite = false;
    std::optional<int> threads;
};

/// Its inputs are the result, what the search read, and where the command says that this has moved.
Destination destination_of(const ExportCommand& command, const ResultHeader& header) {
    Destination destination{command.output, command.overwrite, KNN_VERSION, {command.result}};
    destination.protect_inputs_of(header);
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

/// Says how rows are numbered, where --train-rows leaves room for doubt.
std::string numbering_note(const ResultHeader& header, ExportFormat format) {
    const int64_t first_row = header.train_range().begin;
    if (first_row == 0) return "";
    if (format == ExportFormat::big_ann || format == ExportFormat::ivecs) {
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

    on_root(world, [&] {
        ProgressLine progress(context.console, static_cast<double>(header.queries()), "queries");
        Destination destination = destination_of(command, header);
        destination.progress = [&](double share) { progress.update(share); };
        switch (command.format) {
            case ExportFormat::ann_benchmarks:
                return export_with_vectors(*result, inputs, threads, destination);
            case ExportFormat::big_ann:
                return export_big_ann(*result, destination);
            case ExportFormat::ivecs:
                return export_ivecs(*result, destination);
            case ExportFormat::anndata:
                return export_anndata(*result, destination);
        }
    });
    context.console.say(fmt::format("Wrote {}: the neighbours of {}.{}", command.output,
                                    count_of(header.queries(), "query", "queries"),
                                    numbering_note(header, command.format)));
}

}  // namespace

Invocation parse_export(Parser& parser) {
    ExportCommand command;
    add_result(parser, command.result);
    parser.value("--format", "NAME", "ann-benchmarks, big-ann, ivecs or anndata",
                 [&](const std::string& name) {
                     command.format = static_cast<ExportFormat>(
                         parse_choice("--format", name, {"ann-benchmarks", "big-ann", "ivecs", "anndata"}));
                 });
    parser.path("-o,--output", "OUT", command.output, "the file to write");
    parser.flag("--overwrite", command.overwrite, "replace an existing file");
    add_moved_inputs(parser, command.train, command.query);
    add_threads(parser, command.threads);
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(export_usage, export_examples));
    require_result(parser);
    parser.require("--format", "ann-benchmarks, big-ann, ivecs or anndata");
    parser.require("-o", "the file to write");
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
