// Rank 0 does the work, which is bound by reading one file and writing another.

#include "predict/predict.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/ranks.hpp"
#include "cli/values.hpp"

namespace knn::cli {
namespace {

/// Returns what was done, in words.
std::string predict(const PredictCommand& command, int threads, const Console& console) {
    const ResultReader result(command.result);
    const ResultHeader& header = result.header();
    const PredictOptions options{.k = command.k.value_or(header.question.k),
                                 .weigh_by_distance = command.weights == Weights::distance,
                                 .threads = threads};
    check_prediction(result, options);
    const bool classifies = !command.labels.empty();
    const LabelSource source(classifies ? command.labels : command.targets, header.train.total_rows(),
                             {classifies ? LabelUse::classes : LabelUse::numbers, command.header});

    ProgressLine progress(console, static_cast<double>(header.queries()), "queries");
    Destination destination{command.output, command.overwrite, KNN_VERSION, source.files(),
                            [&](double share) { progress.update(share); }};
    destination.inputs.push_back(command.result);
    destination.protect_inputs_of(header);

    const std::string queries = count_of(header.queries(), "query", "queries");
    const std::string neighbors = count_of(options.k, "neighbour");
    if (classifies) {
        const int64_t classes = classify(result, source, options, destination);
        return fmt::format("{} put into {} by {} each", queries, count_of(classes, "class", "classes"),
                           neighbors);
    }
    regress(result, source, options, destination);
    return fmt::format("{} for {}, averaged over {} each", count_of(source.columns(), "target"), queries,
                       neighbors);
}

}  // namespace

void run(const Context& context, const PredictCommand& command) {
    const int threads = choose_threads(context.world, command.threads);
    on_root(context.world, [&] {
        const std::string summary = predict(command, threads, context.console);
        context.console.say(fmt::format("Wrote {}: {}.", command.output, summary));
    });
}

}  // namespace knn::cli
