// One run of any question, from the inputs to the result.

#include <fmt/format.h>

#include <cmath>

#include "cli/inputs.hpp"
#include "cli/job_output.hpp"
#include "cli/planned_job.hpp"
#include "cli/question_text.hpp"
#include "cli/ranks.hpp"
#include "cli/report.hpp"
#include "cli/signals.hpp"
#include "storage/file/output_path.hpp"

namespace knn::cli {
namespace {

class SearchRun {
public:
    /// Whatever can be refused without a device is refused before one is started.
    SearchRun(const Context& context, const JobOptions& options)
        : context_(context),
          world_(context.world),
          options_(options),
          inputs_(context, options),
          job_(job_of(inputs_.header(), inputs_.train(), inputs_.queries(), inputs_.groups().codes())),
          known_(world_, inputs_.train(), inputs_.queries(), inputs_.header(),
                 choose_threads(world_, options.placement.threads)) {
        job_.scratch_folder = options.scratch.empty() ? folder_of(options.output) : options.scratch;
        world_.agree([&] {
            if (!options.scratch.empty() && !is_folder(options.scratch))
                throw InputError(fmt::format(
                    "--scratch {} is no folder. Make it on every node, or name another.", options.scratch));
        });
    }

    void run() {
        if (!open_output(context_, options_, inputs_, known_, output_, table_)) {
            say(fmt::format("{} is already the finished result of this search.", options_.result_path()));
            if (wants_table() && !options_.dry_run)
                say(fmt::format("Wrote {}: {}", options_.output,
                                write_job_table(context_, options_, inputs_, table_)));
            return;
        }
        inputs_.announce(context_.console);
        const SavedWork saved = resume();
        const PlacedRank rank = place();
        shared_.emplace(world_, options_.result_path(), inputs_.header(), output_.get(), options_.dry_run);
        PlanOverrides overrides = options_.overrides;
        overrides.owners_write = shared_->owners_write();
        const PlannedJob planned(world_, rank, job_, overrides, saved, options_.checkpoint_seconds);
        if (options_.dry_run) return show_plan(planned);

        SearchReport report = search(planned, saved);
        commit(report, rank.placement.budget.threads);
        sum_up(report);
    }

private:
    [[nodiscard]] SavedWork resume() const {
        SavedWork saved = SavedWork::of(world_, output_.get());
        if (const Pairs done = saved.pairs_done(job_); done > 0)
            say(fmt::format("Resuming: {} is done, in {}", percent(done),
                            checkpoint_path(options_.result_path())));
        return saved;
    }

    PlacedRank place() {
        PlacedRank rank = place_rank(world_, options_.placement);
        catch_stop_signals();
        placements_ = announce_ranks(context_, rank.placement);
        return rank;
    }

    void show_plan(const PlannedJob& planned) const {
        const std::string plan = planned.describe(placements_);
        ResultHeader header = inputs_.header();
        header.entries = planned.estimate_entries();
        const std::string lists = fmt::format("Lists:    about {} in all, going by a sample of the queries\n",
                                              count_of(header.entries.value_or(0), "neighbour"));
        const std::string_view writers =
            world_.size() == 1 ? ""
            : shared_->owners_write()
                ? "Writers:  every rank writes its own answers\n"
                : "Writers:  rank 0 alone, since several nodes cannot safely write one file there\n";
        on_root(world_, [&] {
            context_.console.print(fmt::format(
                "{}{}{}Disk:     {}{} for {}. This was a dry run: nothing was written.", plan, writers,
                header.entries ? lists : "", header.entries ? "about " : "",
                format_bytes(result_file_bytes(header)),
                options_.result_path() + (wants_table() ? ", from which the table is made" : "")));
            if (header.entries) output_->check_room(*header.entries, true);
        });
    }

    SearchReport search(const PlannedJob& planned, const SavedWork& saved) {
        const double start_up_seconds = world_.reduce(Reduction::max, context_.stopwatch.seconds());
        ProgressLine progress(context_.console, static_cast<double>(job_.pairs() - saved.pairs_done(job_)),
                              "pairs");
        const auto record_inputs = [&] {
            InputRecord record = known_.record();
            inputs_.groups().check_files();
            if (output_) output_->set_inputs(std::move(record));
        };
        SearchReport report = planned.run(
            known_.train(), known_.queries(), *shared_, [&](double share) { progress.update(share); },
            {&*shared_, options_.checkpoint_seconds, stop_was_signalled, record_inputs});
        if (report.stopped) throw AgreedError(stop_message(report.pairs.total), ExitCode::stopped);
        // The loop timed itself; the user's clock also covers what came before and after it.
        report.seconds.setup += start_up_seconds;
        return report;
    }

    void commit(SearchReport& report, int threads) {
        const Stopwatch watch;
        const InputDigests digests = known_.digests();
        inputs_.groups().check_files();
        shared_->commit(digests, threads, report.skipped);
        report.bytes_written = world_.all_gather_values(shared_->bytes_written());
        shared_.reset();
        if (wants_table()) {
            content_ = write_job_table(context_, options_, inputs_, table_);
        } else if (output_) {
            content_ = describe_arrays(output_->committed_header());
        }
        report.seconds.write += watch.seconds();
        report.seconds.total = world_.reduce(Reduction::max, context_.stopwatch.seconds());
    }

    void sum_up(const SearchReport& report) const {
        on_root(world_, [&] {
            if (!options_.report.empty()) write_report(options_.report, report, placements_);
            const ResultHeader& header = output_->committed_header();
            if (header.goal.skip_invalid) say("Skipped:  " + describe_skipped(header));
            say(fmt::format("Wrote {} in {}: {}", options_.output, format_duration(report.seconds.total),
                            content_));
        });
    }

    [[nodiscard]] bool wants_table() const { return table_format_of(options_.output).has_value(); }

    void say(const std::string& line) const { context_.console.say(line); }

    /// Rounded down, so that unfinished work never reads 100%.
    [[nodiscard]] std::string percent(Pairs done) const {
        return fmt::format(
            "{:.1f}%", std::floor(1000 * static_cast<double>(done) / static_cast<double>(job_.pairs())) / 10);
    }

    [[nodiscard]] std::string stop_message(Pairs done) const {
        if (done == 0) return "stopped with nothing done. Run it again with --resume.";
        return fmt::format("stopped with {} done, which {} holds. Run it again with --resume to continue.",
                           percent(done), checkpoint_path(options_.result_path()));
    }

    const Context& context_;
    const Group& world_;
    const JobOptions& options_;
    JobInputs inputs_;
    Job job_;
    KnownInputs known_;
    /// On rank 0, as is all that follows but the next.
    std::unique_ptr<SearchOutput> output_;
    std::optional<SharedOutput> shared_;
    std::optional<JobTable> table_;
    std::string content_;
    std::vector<Placement> placements_;
};

}  // namespace

void run_job(const Context& context, const JobOptions& options) {
    catch_stop_signals();
    SearchRun(context, options).run();
}

}  // namespace knn::cli
