#include "cluster/pipeline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/merge.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

constexpr std::chrono::duration<double> progress_interval(0.2);
/// From this share of the checkpoint interval on, a leg ends between two steps. Only a step that outlasts the
/// whole interval is cut short, which makes a device upload rows that it held.
constexpr double least_leg_share = 0.75;

/// Collective. Every rank's ranges, joined.
std::vector<RowRange> gather_ranges(const Group& group, std::span<const RowRange> own) {
    const std::vector<Extent> parts =
        Group::packed(group.all_gather_values<int64_t>(std::ssize(std::as_bytes(own))));
    std::vector<RowRange> all((parts.back().offset + parts.back().bytes) / sizeof(RowRange));
    std::ranges::copy(own, all.begin() + parts[group.rank()].offset / int64_t{sizeof(RowRange)});
    group.all_gather_in_place(reinterpret_cast<std::byte*>(all.data()), parts);
    return joined(std::move(all));
}

}  // namespace

Pipeline::Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                   ResultSink* sink, const Plan& plan, const ProgressCallback& progress,
                   const Stopping& stopping)
    : group_(group),
      team_(plan.split == Split::train ? group : Group::solo()),
      backend_(backend),
      queries_(queries),
      sink_(sink),
      plan_(plan),
      own_(plan.ranks[group.rank()]),
      progress_(progress),
      stopping_(stopping),
      work_(plan.work),
      lookout_(group, stopping.requested, [this](double share) { return report_progress(share); }),
      rows_(train, backend, own_),
      exchange_(team_, backend, plan, own_),
      batches_{make_batch_buffer(), make_batch_buffer()},
      slots_{make_slot(), make_slot()},
      collected_(backend, group.is_root() && group.size() > 1 ? plan.batch_rows * plan.shape.question.k : 0) {
}

Pipeline::BatchBuffer Pipeline::make_batch_buffer() const {
    return {{backend_, own_.sizes.batch_rows * queries_.row_bytes()},
            {backend_, group_.is_root() ? plan_.batch_rows : own_.sizes.batch_rows}};
}

Pipeline::Slot Pipeline::make_slot() const {
    return {{backend_, own_.sizes.batch_rows * plan_.shape.question.k},
            {backend_, plan_.has_rounds() ? own_.sizes.batch_rows : 0}};
}

SearchReport Pipeline::run() {
    configured_ = submit(scanner_, [this] { configure(); });
    while (!work_.empty() && !lookout_.is_stopping()) run_leg();
    lookout_.await(configured_);

    report_.stopped = !work_.empty();
    group_.agree([&] {
        report_.filter_name = backend_.filter_name();
        if (progress_ && !report_.stopped) progress_(1);
    });
    report_.seconds.read_wait += query_wait_seconds_;
    return report_;
}

void Pipeline::run_leg() {
    StepSequence steps(group_, work_, plan_);
    share_before_leg_ =
        1 - static_cast<double>(pairs_left(work_)) / static_cast<double>(pairs_left(plan_.work));
    leg_pairs_ = steps.pairs();
    scanned_pairs_ = 0;
    leg_began_at_seconds_ = clock_.seconds();
    leg_is_ending_ = false;

    std::optional<Step> next = steps.next();
    if (!next) return;
    begin_loading(*next);
    lookout_.await(configured_);
    if (!begin_step(*next)) return;
    Step current = *std::exchange(next, steps.next());
    if (next) begin_loading(*next);

    for (;;) {
        if (current.waits_for_limits()) begin_waiting_scan(current);
        const bool is_next_begun = next && begin_step(*next);
        // Before the exchange, where a rank that has failed would leave the others waiting.
        const bool was_cut = lookout_.await(slot_of(current).scanned, [&] {
            exchange_.allocate();
            collected_.allocate();
            return slot_of(current).finished.size() < current.run.size();
        });
        if (was_cut || !is_next_begun) break;

        const std::optional<Step> after_next = steps.next();
        if (after_next) begin_loading(*after_next);
        count_pairs(current);
        merge(current);
        current.is_last_round() ? deliver(current) : share_limits(current);
        current = *std::exchange(next, after_next);
    }
    end_leg(steps, current);
}

void Pipeline::begin_loading(const Step& step) {
    loaded_ = submit(loader_, [this, step] { load(step); });
}

bool Pipeline::begin_step(const Step& step) {
    if (group_.size() == 1) lookout_.await(slot_of(step).written);
    const PhaseTimer timer("read_wait");
    const double since_seconds = clock_.seconds();
    const bool is_checkpoint_due = lookout_.await(loaded_, [&] {
        return step.number > 0 && leg_seconds() >= least_leg_share * stopping_.checkpoint_seconds;
    });
    if (step.round == 0) {
        // Only the wait that a scan did not hide counts.
        if (unfinished_scans_ == 0)
            query_wait_seconds_ += clock_.seconds() - std::max(since_seconds, scanned_at_seconds_.load());
        share_batch(step);
    }
    if (is_checkpoint_due || lookout_.is_stopping()) return false;

    if (!step.waits_for_limits()) {
        begin_scan(step);
    } else if (step.round == 0) {
        slot_of(step).scanned = submit(scanner_, [this, step] { pilot(step); });
    }
    return true;
}

void Pipeline::share_batch(const Step& step) {
    if (BatchBuffer& batch = batch_of(step); batch.held != step.queries) {
        team_.all_gather_in_place(batch.rows.bytes(),
                                  even_extents(step.portion.size(), team_.size(), queries_.row_bytes()));
        batch.held = step.queries;
    }
    if (!work_[step.item].has_lists) return;
    if (plan_.split == Split::train) {
        group_.broadcast(std::as_writable_bytes(stored_limits_of(step)));
    } else {
        group_.scatter_in_place(batch_of(step).stored_limits.bytes(),
                                portion_extents(step, sizeof(Neighbor)));
    }
}

void Pipeline::begin_waiting_scan(const Step& step) {
    if (step.round == 0) {
        lookout_.await(slot_of(step).scanned);
        const PhaseTimer timer("merge", &report_.seconds.merge);
        exchange_.share_pilot(lists_of(step), limits_of(step));
    }
    begin_scan(step);
}

void Pipeline::begin_scan(const Step& step) {
    ++unfinished_scans_;
    slot_of(step).scanned = submit(scanner_, [this, step] {
        scan(step);
        scanned_at_seconds_ = clock_.seconds();
        --unfinished_scans_;
    });
}

void Pipeline::count_pairs(const Step& step) {
    report_.pairs.total += Pairs{step.portion.size()} * slot_of(step).finished.size();
    report_.pairs.pruned += slot_of(step).pruned_pairs;
}

void Pipeline::merge(const Step& step) {
    if (!exchange_.is_needed(step.rounds)) return;
    const PhaseTimer timer("merge", &report_.seconds.merge);
    exchange_.merge(lists_of(step), step.round == 0);
}

void Pipeline::share_limits(const Step& step) {
    // These serve the round after next, which has this slot again. The next is under way, unless it waits.
    const bool does_next_wait = step.round + 1 < step.opening_rounds;
    if (!does_next_wait && step.round + 2 >= step.rounds) return;
    const PhaseTimer timer("merge", &report_.seconds.merge);
    exchange_.share_limits(limits_of(step), step.round > 0 || step.waits_for_limits());
    if (does_next_wait) std::ranges::copy(limits_of(step), slots_.at((step.number + 1) % 2).limits.data());
}

void Pipeline::collect(const Step& step) {
    const bool is_merged = exchange_.is_needed(step.rounds);
    if (group_.size() == 1 && !is_merged) return;
    lookout_.await(collected_written_);
    const PhaseTimer timer("merge", &report_.seconds.merge);
    const std::span<const Neighbor> own = is_merged ? exchange_.merged(step.portion.size()) : lists_of(step);
    const int64_t list_bytes = plan_.shape.question.k * int64_t{sizeof(Neighbor)};
    group_.gather(std::as_bytes(own).data(),
                  group_.is_root() ? std::as_writable_bytes(batch_lists_of(step)).data() : nullptr,
                  plan_.split == Split::train ? even_extents(step.queries.size(), group_.size(), list_bytes)
                                              : portion_extents(step, list_bytes));
}

void Pipeline::deliver(const Step& step) {
    collect(step);
    if (!group_.is_root()) return;
    (group_.size() == 1 ? slot_of(step).written : collected_written_) = submit(writer_, [this, step] {
        const PhaseTimer timer("write", &report_.seconds.write);
        sink_->write(step.queries, with_stored_lists(step), own_.threads);
    });
}

void Pipeline::keep_common_front(const Step& step) {
    // A work item has one set of rows left for all its queries.
    Slot& slot = slot_of(step);
    const int64_t rows = slot.finished.size();
    const int64_t common_rows = group_.reduce(Reduction::min, rows);
    if (common_rows == rows) return;
    slot.finished.end -= rows - common_rows;
    slot.pruned_pairs = slot.pruned_pairs / rows * common_rows;
    drop_rows_from(slot.finished.end, lists_of(step), plan_.shape.question.k);
}

void Pipeline::end_leg(const StepSequence& steps, const Step& last) {
    // A rank that was ahead may have begun the next step. What it found there is dropped.
    leg_is_ending_ = true;
    for (Slot& slot : slots_) lookout_.await(slot.scanned);
    if (plan_.split == Split::queries) keep_common_front(last);
    count_pairs(last);

    merge(last);
    std::vector<RowRange> rows_left = gather_ranges(team_, steps.rows_after(last, slot_of(last).finished));
    const bool is_untouched = rows_left == work_[last.item].rows_left;
    const bool is_midway = !is_untouched && !rows_left.empty();
    if (rows_left.empty()) deliver(last);
    if (is_midway) collect(last);
    const RowRange passed = is_untouched ? RowRange{last.queries.begin, last.queries.begin} : last.queries;
    std::vector<WorkItem> left = work_after(work_, passed, is_midway ? rows_left : std::vector<RowRange>());
    lookout_.await(collected_written_);
    if (group_.size() == 1) {
        for (Slot& slot : slots_) lookout_.await(slot.written);
    }

    if (left != work_ && !left.empty()) save(left, is_midway ? std::optional(last) : std::nullopt);
    work_ = std::move(left);
    // The next leg starts in the first buffer, and need not read its queries again if they are at hand.
    if (!work_.empty() && !batches_[1].held.empty() &&
        batches_[1].held.begin == work_.front().queries.begin) {
        std::swap(batches_[0], batches_[1]);
    }
}

void Pipeline::save(const std::vector<WorkItem>& left, std::optional<Step> midway) {
    if (stopping_.before_save) stopping_.before_save();
    std::future<void> saved;
    if (group_.is_root() && stopping_.store != nullptr) {
        saved = submit(writer_, [this, left, midway] {
            const PhaseTimer timer("write", &report_.seconds.write);
            stopping_.store->save(left, midway ? with_stored_lists(*midway) : std::span<const Neighbor>());
        });
    }
    lookout_.await(saved);
}

double Pipeline::report_progress(double least_share) {
    if (progress_ && clock_.seconds() - reported_at_seconds_ >= progress_interval.count()) {
        reported_at_seconds_ = clock_.seconds();
        reported_share_ = std::max(reported_share_, least_share);
        progress_(reported_share_);
    }
    if (!leg_pairs_) return 0;
    const double scanned = scanned_pairs_;
    return scanned >= *leg_pairs_ ? 1 : std::lerp(share_before_leg_, 1.0, scanned / *leg_pairs_);
}

void Pipeline::configure() {
    const PhaseTimer timer("setup", &report_.seconds.setup);
    rows_.configure(plan_.shape);
}

void Pipeline::load(const Step& step) {
    slot_of(step).lists.allocate();
    slot_of(step).limits.allocate();
    BatchBuffer& batch = batch_of(step);
    if (step.round > 0) return;
    if (work_[step.item].has_lists) {
        batch.stored_limits.allocate();
        if (group_.is_root())
            stopping_.store->read_limits(step.queries, batch.stored_limits.first(step.queries.size()));
    }
    if (batch.held == step.queries) return;
    batch.held = {};
    batch.rows.allocate();
    const RowRange share = exchange_.owned(step.portion.size());
    if (share.empty()) return;
    const int64_t first_row = plan_.first_query_row + step.portion.begin;
    queries_.read({first_row + share.begin, first_row + share.end},
                  batch.rows.data() + share.begin * queries_.row_bytes(), own_.reader_threads);
}

std::span<const Neighbor> Pipeline::tightened_limits(const Step& step) {
    const std::span<const Neighbor> stored = stored_limits_of(step);
    if (step.waits_for_limits()) return limits_of(step);
    if (step.round == 0) return stored;
    // Waiting for the last round's merge would idle the device. This rank's own lists from that round bound
    // the k-th entry too, beside what all ranks shared of the rounds before it.
    const int64_t k = plan_.shape.question.k;
    const Neighbor* last_lists = slots_.at((step.number - 1) % 2).lists.data();
    const std::span<Neighbor> limits = limits_of(step);
    for (int64_t query = 0; query < step.portion.size(); ++query) {
        const Neighbor own = last_lists[(query + 1) * k - 1];
        limits[query] = step.round == 1 ? own : std::min(own, limits[query]);
        if (!stored.empty()) limits[query] = std::min(limits[query], stored[query]);
    }
    return limits;
}

Urge Pipeline::urge() const {
    if (leg_is_ending_ || lookout_.is_stopping()) return Urge::end_now;
    return leg_seconds() >= stopping_.checkpoint_seconds ? Urge::end_soon : Urge::go_on;
}

void Pipeline::pilot(const Step& step) {
    const RowRange owned = exchange_.owned(step.portion.size());
    if (leg_is_ending_ || owned.empty()) return;
    // Lists that cover only some of the run give limits as well.
    call_backend({batch_rows(step, owned),
                  {},
                  lists_of(step).first(owned.size() * plan_.shape.question.k),
                  [this](int64_t) { return urge(); }},
                 plan_.rounds.run(own_.part, plan_.rounds.pilot));
}

void Pipeline::scan(const Step& step) {
    Slot& slot = slot_of(step);
    slot.finished = step.portion.empty() ? step.run : RowRange{};
    slot.pruned_pairs = 0;
    if (leg_is_ending_ || step.portion.empty()) return;
    const ScanRequest request{batch_rows(step, {0, step.portion.size()}), tightened_limits(step),
                              lists_of(step), [this](int64_t pairs) {
                                  scanned_pairs_ = scanned_pairs_ + static_cast<double>(pairs);
                                  return urge();
                              }};
    const ScanOutcome outcome = call_backend(request, step.run);
    slot.finished = outcome.finished;
    slot.pruned_pairs = outcome.pruned_pairs;
    if (slot.finished.size() == step.run.size()) return;
    // The leg ends with a step that was cut short, so the one queued behind it would be wasted.
    leg_is_ending_ = true;
    drop_rows_from(slot.finished.end, request.lists, plan_.shape.question.k);
}

Batch Pipeline::batch_rows(const Step& step, RowRange queries) {
    const RowsView portion{batch_of(step).rows.data(), step.portion.size(), queries_.columns(),
                           queries_.type()};
    return {portion.slice(queries), plan_.first_query_row + step.portion.begin + queries.begin};
}

ScanOutcome Pipeline::call_backend(const ScanRequest& request, RowRange rows) {
    const PhaseTimer timer("scan", &report_.seconds.scan);
    const ScanOutcome outcome = rows_.scan(plan_.shape.question, request, rows, queries_);
    report_.pairs.reranked += outcome.reranked_pairs;
    report_.seconds.read_wait += outcome.read_wait_seconds;
    report_.longest_launch_seconds = std::max(report_.longest_launch_seconds, outcome.longest_launch_seconds);
    return outcome;
}

std::span<const Neighbor> Pipeline::with_stored_lists(const Step& step) {
    if (work_[step.item].has_lists) stopping_.store->merge_stored(step.queries, batch_lists_of(step));
    return batch_lists_of(step);
}

std::vector<Extent> Pipeline::portion_extents(const Step& step, int64_t query_bytes) const {
    std::vector<int64_t> bytes;
    for (const RankPlan& rank : plan_.ranks)
        bytes.push_back(rank.portion.of(step.queries).size() * query_bytes);
    return Group::packed(bytes);
}

std::span<Neighbor> Pipeline::batch_lists_of(const Step& step) {
    return group_.size() == 1 ? lists_of(step)
                              : collected_.first(step.queries.size() * plan_.shape.question.k);
}

std::span<Neighbor> Pipeline::lists_of(const Step& step) {
    return slot_of(step).lists.first(step.portion.size() * plan_.shape.question.k);
}

std::span<Neighbor> Pipeline::limits_of(const Step& step) {
    return slot_of(step).limits.first(step.portion.size());
}

std::span<Neighbor> Pipeline::stored_limits_of(const Step& step) {
    if (!work_[step.item].has_lists) return {};
    return batch_of(step).stored_limits.first(step.portion.size());
}

}  // namespace knn
