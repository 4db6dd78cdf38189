#include "cli/job_output.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>

#include "cli/ranks.hpp"
#include "cli/report.hpp"
#include "cli/signals.hpp"
#include "storage/export/export.hpp"
#include "storage/file/output_path.hpp"

namespace knn::cli {

bool open_output(const Context& context, const JobOptions& command, const JobInputs& inputs,
                 KnownInputs& known, std::unique_ptr<SearchOutput>& output, std::optional<JobTable>& table) {
    const std::string result = command.result_path();
    const Group& world = context.world;
    const auto root_says = [&](bool answer) {
        return world.reduce(Reduction::max, int64_t{answer ? 1 : 0}) != 0;
    };
    std::optional<InputDigests> finished;
    on_root(world, [&] {
        if (const std::optional<TableFormat> format = table_format_of(command.output))
            table.emplace(command, *format, inputs);
        const std::vector<std::string> files = table ? table->inputs() : inputs.files();
        if (!command.report.empty()) check_report(command.report, result, files);
        const OutputOptions options{command.overwrite, command.resume, command.dry_run, stop_if_signalled};
        output = std::make_unique<SearchOutput>(result, inputs.header(), options, files);
        finished = output->finished_inputs();
    });
    std::string change;
    if (root_says(finished.has_value())) {
        change = known.change_since(result, finished.value_or(InputDigests{}));
        if (change.empty()) {
            on_root(world, [&] { output->accept_finished(); });
            return false;
        }
    }

    std::optional<InputRecord> saved;
    on_root(world, [&] { saved = output->claim(change); });
    change.clear();
    if (root_says(saved.has_value()))
        change = known.change_since(checkpoint_path(result), saved.value_or(InputRecord{}));
    on_root(world, [&] {
        output->begin(change);
        if (!output->discarded().empty())
            context.console.say("Starting: afresh, as --overwrite allows, since " + output->discarded());
    });
    return true;
}

JobTable::JobTable(const JobOptions& command, TableFormat format, const JobInputs& inputs)
    : result_(command.result_path()),
      format_(format),
      destination_{command.output, command.overwrite, KNN_VERSION, inputs.files()} {
    check_table_format(format);
    destination_.check();
    if (!command.report.empty()) check_report_path(command.report, command.output, {});
    ids_ = read_ids(command.ids, inputs.header(), destination_, stop_if_signalled);
}

std::string JobTable::write(Relay& relay, const Console& console) {
    std::vector<std::string> names;
    {
        const ResultReader result(result_);
        destination_.relay = &relay;
        destination_.made_from(result);
        ProgressLine progress(console, static_cast<double>(result.header().queries()), "queries");
        destination_.progress = [&](double share) {
            progress.update(share);
            if (share == 1 || !stop_was_signalled()) return;
            throw Error(fmt::format("stopped with the search done, which {} holds. Run it again with "
                                    "--resume to write the table.",
                                    result_),
                        ExitCode::stopped);
        };
        try {
            export_table(result, ids_, format_, destination_);
        } catch (const Error& error) {
            if (error.code() == ExitCode::stopped) throw;
            throw Error(
                fmt::format(
                    "{} The search is done, and {} holds it: --resume or `knn_mpi export` makes the table.",
                    error.what(), result_),
                error.code());
        }
        for (const OutputColumn& column : table_columns(result.header(), ids_)) names.push_back(column.name);
    }
    return fmt::format("a table of {}", fmt::join(names, ", "));
}

std::string write_job_table(const Context& context, const JobOptions& command, const JobInputs& inputs,
                            std::optional<JobTable>& table) {
    std::string columns;
    relay_work(context, choose_threads(context.world, command.placement.threads), [&](Relay& relay) {
        if (!table)
            table.emplace(command, table_format_of(command.output).value_or(TableFormat::csv), inputs);
        columns = table->write(relay, context.console);
    });
    // By now no rank has it open, which NFS needs.
    on_root(context.world, [&] { std::filesystem::remove(command.result_path()); });
    return columns;
}

}  // namespace knn::cli
