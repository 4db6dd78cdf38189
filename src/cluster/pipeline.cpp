#include "cluster/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "core/merge.hpp"
#include "index/phase_timer.hpp"

namespace knn {

Pipeline::Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                   ResultSink* sink, const Plan& plan, const ProgressCallback& progress,
                   const Stopping& stopping)
    : backend_(backend),
      crew_(group, backend, plan, queries.row_bytes(), progress, stopping),
      delivery_(crew_, backend, sink),
      scans_(crew_, backend, train, queries) {}

SearchReport Pipeline::run() {
    scans_.begin_configuring();
    while (!crew_.checkpoints.work().empty() && !crew_.lookout.is_stopping()) run_leg();
    scans_.await_configured();

    SearchReport& report = crew_.report;
    report.stopped = !crew_.checkpoints.work().empty();
    crew_.group.agree([&] {
        report.filter_name = backend_.filter_name();
        if (!report.stopped) crew_.progress.finish();
    });
    report.seconds.read_wait += scans_.query_wait_seconds();
    report.seconds.write += crew_.checkpoints.write_seconds();
    return report;
}

void Pipeline::run_leg() {
    const std::vector<WorkItem>& work = crew_.checkpoints.work();
    StepSequence steps(crew_.group, work, crew_.plan);
    crew_.progress.begin_leg(
        1 - static_cast<double>(pairs_left(work)) / static_cast<double>(pairs_left(crew_.plan.work)),
        steps.pairs());
    crew_.checkpoints.begin_leg();
    crew_.buffers.prepare_leg(work.front().queries.begin);
    scans_.begin_leg();
    const auto load_next = [&] {
        const std::optional<Step> step = steps.next();
        if (step) scans_.begin_loading(*step);
        return step;
    };

    std::optional<Step> next = load_next();
    if (!next) return;
    scans_.await_configured();
    if (!scans_.begin(*next)) return;
    for (Step step = *std::exchange(next, load_next());;) {
        if (step.waits_for_limits()) scans_.begin_waiting(step);
        const bool is_next_begun = next && scans_.begin(*next);
        if (!await_scan(step) || !is_next_begun) return end_leg(steps, step);

        const std::optional<Step> after_next = load_next();
        merge(step);
        step.is_last_round() ? delivery_.deliver(step) : share_limits(step);
        step = *std::exchange(next, after_next);
    }
}

bool Pipeline::await_scan(const Step& step) {
    StepBuffers::Slot& slot = crew_.buffers.slot_of(step);
    return !crew_.lookout.await(slot.scanned, [&] {
        // Before the exchange, where a rank that has failed would leave the others waiting.
        crew_.exchange.allocate();
        delivery_.allocate();
        return slot.finished.size() < step.run.size();
    });
}

void Pipeline::merge(const Step& step) {
    const StepBuffers::Slot& slot = crew_.buffers.slot_of(step);
    crew_.report.pairs.total += Pairs{step.portion.size()} * slot.finished.size();
    crew_.report.pairs.pruned += slot.pruned_pairs;
    if (!crew_.exchange.is_needed(step.rounds)) return;
    const PhaseTimer timer("merge", &crew_.report.seconds.merge);
    crew_.exchange.merge(crew_.buffers.lists_of(step), step.round == 0);
}

void Pipeline::share_limits(const Step& step) {
    // These serve the round after next, which has this slot again. The next is under way, unless it waits.
    const bool does_next_wait = step.round + 1 < step.opening_rounds;
    if (!does_next_wait && step.round + 2 >= step.rounds) return;
    const PhaseTimer timer("merge", &crew_.report.seconds.merge);
    crew_.exchange.share_limits(crew_.buffers.limits_of(step), step.round > 0 || step.waits_for_limits());
    if (does_next_wait)
        std::ranges::copy(crew_.buffers.limits_of(step), crew_.buffers.other_slot(step).limits.data());
}

void Pipeline::keep_common_front(const Step& step) {
    // A work item has one set of rows left for all its queries.
    StepBuffers::Slot& slot = crew_.buffers.slot_of(step);
    const int64_t rows = slot.finished.size();
    const int64_t common_rows = crew_.group.reduce(Reduction::min, rows);
    if (common_rows == rows) return;
    slot.finished.end -= rows - common_rows;
    slot.pruned_pairs = slot.pruned_pairs / rows * common_rows;
    drop_rows_from(slot.finished.end, crew_.buffers.lists_of(step), crew_.k());
}

void Pipeline::end_leg(const StepSequence& steps, const Step& last) {
    // A rank that was ahead may have begun the next step. What it found there is dropped.
    scans_.end_leg();
    if (crew_.plan.split == Split::queries) keep_common_front(last);
    merge(last);

    const std::vector<WorkItem>& work = crew_.checkpoints.work();
    const std::vector<RowRange> rows_left = joined(
        crew_.team.all_gather_joined<RowRange>(steps.rows_after(last, crew_.buffers.slot_of(last).finished)));
    const bool is_untouched = rows_left == work[last.item].rows_left;
    const bool is_midway = !is_untouched && !rows_left.empty();
    if (rows_left.empty()) delivery_.deliver(last);
    const std::span<Neighbor> unfinished = is_midway ? delivery_.collect(last) : std::span<Neighbor>();
    const RowRange passed = is_untouched ? RowRange{last.queries.begin, last.queries.begin} : last.queries;
    delivery_.await_written();
    crew_.checkpoints.end_leg(work_after(work, passed, is_midway ? rows_left : std::vector<RowRange>()), last,
                              crew_.written_queries(last), unfinished, delivery_.writer());
}

}  // namespace knn
