#include "cluster/scan_queue.hpp"

#include <algorithm>

#include "core/merge.hpp"
#include "index/phase_timer.hpp"

namespace knn {

void ScanQueue::begin_configuring() {
    configured_ = crew_.submit(scanner_, [this] {
        const PhaseTimer timer("setup", &crew_.report.seconds.setup);
        rows_.configure(crew_.plan.shape);
    });
}

void ScanQueue::begin_loading(const Step& step) {
    loaded_ = crew_.submit(loader_, [this, step] { load(step); });
}

bool ScanQueue::begin(const Step& step) {
    if (crew_.group.size() == 1) crew_.lookout.await(crew_.buffers.slot_of(step).written);
    const PhaseTimer timer("read_wait");
    const double since_seconds = clock_.seconds();
    const bool is_checkpoint_due =
        crew_.lookout.await(loaded_, [&] { return step.number > 0 && crew_.checkpoints.is_due(); });
    if (step.round == 0) {
        // Only the wait that a scan did not hide counts.
        if (unfinished_scans_ == 0)
            query_wait_seconds_ += clock_.seconds() - std::max(since_seconds, scanned_at_seconds_.load());
        share_batch(step);
    }
    if (is_checkpoint_due || crew_.lookout.is_stopping()) return false;

    if (!step.waits_for_limits()) {
        begin_scan(step);
    } else if (step.round == 0) {
        crew_.buffers.slot_of(step).scanned = crew_.submit(scanner_, [this, step] { pilot(step); });
    }
    return true;
}

bool ScanQueue::is_joined(const Step& step) const {
    const Plan& plan = crew_.plan;
    const RowRange asking{plan.first_query_row + step.portion.begin, plan.first_query_row + step.portion.end};
    return crew_.group.size() == 1 && plan.shape.question.exclude_self && step.rounds == 1 &&
           asking == step.run && crew_.own.sizes.resident && crew_.own.sizes.device_rows > 0 &&
           footprint_.joins(asking.size());
}

void ScanQueue::share_batch(const Step& step) {
    if (StepBuffers::BatchBuffer& batch = crew_.buffers.batch_of(step);
        batch.held != step.queries && !is_joined(step)) {
        crew_.team.all_gather_in_place(
            batch.rows.bytes(), even_extents(step.portion.size(), crew_.team.size(), queries_.row_bytes()));
        batch.held = step.queries;
    }
    if (!crew_.checkpoints.has_lists(step)) return;
    if (crew_.plan.owners_write) {
        crew_.team.all_gather_in_place(
            crew_.buffers.batch_of(step).stored_limits.bytes(),
            even_extents(step.portion.size(), crew_.team.size(), sizeof(Neighbor)));
    } else if (crew_.plan.split == Split::train) {
        crew_.group.broadcast(std::as_writable_bytes(stored_limits_of(step)));
    } else {
        crew_.group.scatter_in_place(crew_.buffers.batch_of(step).stored_limits.bytes(),
                                     portion_extents(crew_.plan, step, sizeof(Neighbor)));
    }
}

void ScanQueue::begin_waiting(const Step& step) {
    if (step.round == 0) {
        crew_.lookout.await(crew_.buffers.slot_of(step).scanned);
        const PhaseTimer timer("merge", &crew_.report.seconds.merge);
        crew_.exchange.share_pilot(crew_.buffers.lists_of(step), crew_.buffers.limits_of(step));
    }
    begin_scan(step);
}

void ScanQueue::begin_scan(const Step& step) {
    ++unfinished_scans_;
    crew_.buffers.slot_of(step).scanned = crew_.submit(scanner_, [this, step] {
        scan(step);
        scanned_at_seconds_ = clock_.seconds();
        --unfinished_scans_;
    });
}

void ScanQueue::end_leg() {
    is_ending_ = true;
    for (StepBuffers::Slot& slot : crew_.buffers.slots()) crew_.lookout.await(slot.scanned);
}

void ScanQueue::load(const Step& step) {
    crew_.buffers.slot_of(step).lists.allocate();
    crew_.buffers.slot_of(step).limits.allocate();
    StepBuffers::BatchBuffer& batch = crew_.buffers.batch_of(step);
    if (step.round > 0) return;
    if (crew_.checkpoints.has_lists(step)) {
        batch.stored_limits.allocate();
        if (const RowRange own = crew_.written_queries(step); !own.empty()) {
            crew_.checkpoints.read_limits(
                own, batch.stored_limits.first(own.end - step.portion.begin).last(own.size()));
        }
    }
    if (batch.held == step.queries || is_joined(step)) return;
    batch.held = {};
    batch.rows.allocate();
    const RowRange share = crew_.exchange.owned(step.portion.size());
    if (share.empty()) return;
    const int64_t first_row = crew_.plan.first_query_row + step.portion.begin;
    queries_.read({first_row + share.begin, first_row + share.end},
                  batch.rows.data() + share.begin * queries_.row_bytes(), crew_.own.reader_threads);
}

std::span<Neighbor> ScanQueue::stored_limits_of(const Step& step) {
    if (!crew_.checkpoints.has_lists(step)) return {};
    return crew_.buffers.batch_of(step).stored_limits.first(step.portion.size());
}

std::span<const Neighbor> ScanQueue::tightened_limits(const Step& step) {
    const std::span<const Neighbor> stored = stored_limits_of(step);
    if (step.waits_for_limits()) return crew_.buffers.limits_of(step);
    if (step.round == 0) return stored;
    // Waiting for the last round's merge would idle the device. This rank's own lists from that round bound
    // the k-th entry too, beside what all ranks shared of the rounds before it.
    const int64_t k = crew_.k();
    const Neighbor* last_lists = crew_.buffers.other_slot(step).lists.data();
    const std::span<Neighbor> limits = crew_.buffers.limits_of(step);
    for (int64_t query = 0; query < step.portion.size(); ++query) {
        const Neighbor own = last_lists[(query + 1) * k - 1];
        limits[query] = step.round == 1 ? own : std::min(own, limits[query]);
        if (!stored.empty()) limits[query] = std::min(limits[query], stored[query]);
    }
    return limits;
}

Urge ScanQueue::urge() const {
    if (is_ending_ || crew_.lookout.is_stopping()) return Urge::end_now;
    return crew_.checkpoints.is_overdue() ? Urge::end_soon : Urge::go_on;
}

void ScanQueue::pilot(const Step& step) {
    const RowRange owned = crew_.exchange.owned(step.portion.size());
    if (is_ending_ || owned.empty()) return;
    // Lists that cover only some of the run give limits as well.
    call_backend({batch_rows(step, owned),
                  {},
                  crew_.buffers.lists_of(step).first(owned.size() * crew_.k()),
                  [this](int64_t) { return urge(); }},
                 crew_.plan.rounds.run(crew_.own.part, crew_.plan.rounds.pilot));
}

void ScanQueue::scan(const Step& step) {
    StepBuffers::Slot& slot = crew_.buffers.slot_of(step);
    slot.finished = step.portion.empty() ? step.run : RowRange{};
    slot.pruned_pairs = 0;
    if (is_ending_ || step.portion.empty()) return;
    const ScanRequest request{batch_rows(step, {0, step.portion.size()}), tightened_limits(step),
                              crew_.buffers.lists_of(step), [this](int64_t pairs) {
                                  crew_.progress.add_pairs(pairs);
                                  return urge();
                              }};
    const ScanOutcome outcome = call_backend(request, step.run);
    slot.finished = outcome.finished;
    slot.pruned_pairs = outcome.pruned_pairs;
    if (slot.finished.size() == step.run.size()) return;
    // The leg ends with a step that was cut short, so the one queued behind it would be wasted.
    is_ending_ = true;
    drop_rows_from(slot.finished.end, request.lists, crew_.k());
}

Batch ScanQueue::batch_rows(const Step& step, RowRange queries) {
    const RowsView portion{is_joined(step) ? nullptr : crew_.buffers.batch_of(step).rows.data(),
                           step.portion.size(), queries_.columns(), queries_.type()};
    return {portion.slice(queries), crew_.plan.first_query_row + step.portion.begin + queries.begin};
}

ScanOutcome ScanQueue::call_backend(const ScanRequest& request, RowRange rows) {
    const PhaseTimer timer("scan", &crew_.report.seconds.scan);
    const ScanOutcome outcome = rows_.scan(crew_.plan.shape.question, request, rows, queries_);
    crew_.report.pairs.reranked += outcome.reranked_pairs;
    crew_.report.seconds.read_wait += outcome.read_wait_seconds;
    crew_.report.longest_launch_seconds =
        std::max(crew_.report.longest_launch_seconds, outcome.longest_launch_seconds);
    return outcome;
}

}  // namespace knn
