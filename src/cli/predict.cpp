#include "storage/predict/predict.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/ranks.hpp"
#include "cli/values.hpp"

namespace knn::cli {
namespace {

constexpr std::string_view predict_usage =
    R"(Predicts each query's label by a vote of its neighbours, or its targets by their mean.

Usage: knn_mpi predict RESULT (--labels SOURCE... | --targets SOURCE...) -o OUT [options]
)";

constexpr std::string_view predict_examples = R"(Examples:
  knn_mpi predict result.h5 --labels cells.h5ad:obs/cell_type -k 5 -o types.h5
  knn_mpi predict result.h5 --labels y.npy --query-ids new.parquet:id -o types.csv
  knn_mpi predict result.h5 --targets galaxies.csv:redshift --weights distance -o z.h5
)";

enum class Weights { uniform, distance };

struct PredictCommand {
    std::string result;
    /// Exactly one of the two has sources.
    Arguments labels;
    Arguments targets;
    /// Whether they start with headings, if they are text tables. Empty to judge by the first row.
    std::optional<bool> header;
    /// Empty for the result's own.
    std::optional<int64_t> k;
    Weights weights = Weights::uniform;
    std::string output;
    IdSources ids;
    bool overwrite = false;
    std::optional<int> threads;
};

/// Returns what was done, in words.
std::string predict(const PredictCommand& command, Relay& relay, const Console& console) {
    const ResultReader result(command.result);
    const ResultHeader& header = result.header();
    PredictOptions options{.k = command.k,
                           .weigh_by_distance = command.weights == Weights::distance,
                           .table = table_format_of(command.output)};
    check_prediction(result, options);
    const bool classifies = !command.labels.empty();
    const WatchedLabels labels(classifies ? command.labels : command.targets, header.train.total_rows(),
                               {classifies ? LabelUse::classes : LabelUse::numbers, command.header});
    const LabelSource& source = labels.source();

    ProgressLine progress(console, static_cast<double>(header.queries()), "queries");
    Destination destination{
        command.output, command.overwrite, KNN_VERSION, {}, [&](double share) { progress.update(share); },
        &relay};
    destination.made_from(source.files());
    destination.made_from(result);
    destination.protect_inputs_of(header);
    if (header.query && !command.ids.train.empty()) {
        throw InputError(fmt::format(
            "{} is no self-join, so its queries need --query-ids. Leave out --train-ids.", command.result));
    }
    const Arguments& ids = command.ids.query.empty() ? command.ids.train : command.ids.query;
    options.queries = read_ids({.query = ids, .header = command.header}, header, destination).queries;

    const std::string queries = count_of(header.queries(), "query", "queries");
    const std::string neighbors = !command.k && header.goal.aim == Aim::pairs
                                      ? "the neighbours of"
                                      : (header.may_be_short() ? "up to " : "") +
                                            count_of(command.k.value_or(header.question.k), "neighbour");
    if (classifies) {
        const int64_t classes = classify(result, labels, options, destination);
        return fmt::format("{} put into {} by {} each", queries, count_of(classes, "class", "classes"),
                           neighbors);
    }
    regress(result, labels, options, destination);
    return fmt::format("{} for {}, averaged over {} each", count_of(source.columns(), "target"), queries,
                       neighbors);
}

void run(const Context& context, const PredictCommand& command) {
    std::string summary;
    relay_work(context, choose_threads(context.world, command.threads),
               [&](Relay& relay) { summary = predict(command, relay, context.console); });
    context.console.say(fmt::format("Wrote {}: {}.", command.output, summary));
}

}  // namespace

Invocation parse_predict(Parser& parser) {
    PredictCommand command;
    add_result(parser, command.result);
    parser.sources("--labels", command.labels, "each training row's class: integers or text");
    parser.sources("--targets", command.targets, "each training row's numbers, to average");
    add_header(parser, command.header);
    parser.integer("-k", command.k, {}, "neighbours to use (default: all in the result)");
    parser.value("--weights", "NAME", "uniform (default) or distance", [&](const std::string& name) {
        command.weights = static_cast<Weights>(parse_choice("--weights", name, {"uniform", "distance"}));
    });
    parser.path("-o,--output", "OUT", command.output,
                "X.h5, with /predictions; or a table: X.csv or X.parquet");
    add_query_ids(parser, command.ids);
    parser.sources("--train-ids", command.ids.train, "the same, after a self-join");
    parser.flag("--overwrite", command.overwrite, "replace an existing file");
    add_threads(parser, command.threads);
    parser.quiet();
    if (!parser.parse()) return answer(parser.help(predict_usage, predict_examples));
    require_result(parser, "--labels or --targets");
    if (command.labels.empty() == command.targets.empty()) {
        parser.refuse("give either --labels, to classify, or --targets, to regress");
    }
    parser.require("-o", "the file for the predictions");
    check_ids_are_used(parser, command.ids, table_format_of(command.output).has_value());
    return {[command](const Context& context) { run(context, command); }};
}

}  // namespace knn::cli
