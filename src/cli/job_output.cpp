#include "cli/job_output.hpp"

#include "cli/report.hpp"
#include "cli/signals.hpp"
#include "storage/file/output_path.hpp"

namespace knn::cli {

bool open_output(const Context& context, const JobOptions& command, const JobInputs& inputs,
                 KnownInputs& known, std::unique_ptr<SearchOutput>& output) {
    const Group& world = context.world;
    const auto root_says = [&](bool answer) {
        return world.reduce(Reduction::max, int64_t{answer ? 1 : 0}) != 0;
    };
    std::optional<InputDigests> finished;
    on_root(world, [&] {
        const std::vector<std::string> files = inputs.files();
        if (!command.report.empty()) check_report(command.report, command.output, files);
        const OutputOptions options{command.overwrite, command.resume, command.dry_run, stop_if_signalled};
        output = std::make_unique<SearchOutput>(command.output, inputs.header(), options, files);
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

}  // namespace knn::cli
