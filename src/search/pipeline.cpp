#include "search/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "core/validate.hpp"
#include "search/phase_timer.hpp"

namespace knn {
namespace {

constexpr std::chrono::duration<double> progress_interval(0.2);
constexpr int64_t sample_blocks = 8;
/// From this share of the checkpoint interval on, a leg ends between two steps. Only a step that outlasts the
/// whole interval is cut short, which makes a device upload rows that it held.
constexpr double least_leg_share = 0.75;

/// `rows` rows of `part`, in a few blocks: each read may cost a seek, or inflating a storage chunk.
std::vector<std::byte> read_sample(const RowSource& source, RowRange part, int64_t rows, int threads) {
    std::vector<std::byte> sample(rows * source.row_bytes());
    const int64_t blocks = std::min(rows, sample_blocks);
    for (int64_t block = 0; block < blocks; ++block) {
        const RowRange to = even_part({0, rows}, blocks, block);
        const RowRange stretch = even_part(part, blocks, block);
        const int64_t begin = stretch.begin + (stretch.size() - to.size()) / 2;
        source.read({begin, begin + to.size()}, sample.data() + to.begin * source.row_bytes(), threads);
    }
    return sample;
}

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
      backend_(backend),
      train_(train),
      queries_(queries),
      sink_(sink),
      plan_(plan),
      own_(plan.ranks[group.rank()]),
      progress_(progress),
      stopping_(stopping),
      work_(plan.work),
      lookout_(group, stopping.requested, [this] { report_progress(); }),
      stream_(train, backend, own_),
      exchange_(group, backend, plan),
      batches_{{{{backend, plan.batch_rows * queries.row_bytes()}, {backend, plan.batch_rows}},
                {{backend, plan.batch_rows * queries.row_bytes()}, {backend, plan.batch_rows}}}},
      slots_{{{{backend, plan.batch_rows * plan.shape.question.k},
               {backend, plan.has_rounds() ? plan.batch_rows : 0}},
              {{backend, plan.batch_rows * plan.shape.question.k},
               {backend, plan.has_rounds() ? plan.batch_rows : 0}}}} {}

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
    if (wanted_pairs_ == 0) wanted_pairs_ = steps.pairs();
    leg_began_at_seconds_ = clock_.seconds();
    leg_is_ending_ = false;

    std::optional<Step> next = steps.next();
    if (!next) return;
    begin_loading(*next);
    lookout_.await(configured_);
    if (!begin_scan(*next)) return;
    Step current = *std::exchange(next, steps.next());
    if (next) begin_loading(*next);

    for (;;) {
        const bool is_next_begun = next && begin_scan(*next);
        // Before the exchange, where a rank that has failed would leave the others waiting.
        const bool was_cut = lookout_.await(slot_of(current).scanned, [&] {
            exchange_.allocate();
            return slot_of(current).finished.size() < current.run.size();
        });
        report_.pairs.total += current.queries.size() * slot_of(current).finished.size();
        if (was_cut || !is_next_begun) break;

        const std::optional<Step> after_next = steps.next();
        if (after_next) begin_loading(*after_next);
        merge(current);
        if (current.is_last_round()) deliver(current);
        current = *std::exchange(next, after_next);
    }
    end_leg(steps, current);
}

void Pipeline::begin_loading(const Step& step) {
    loaded_ = submit(loader_, [this, step] { load(step); });
}

bool Pipeline::begin_scan(const Step& step) {
    Slot& slot = slot_of(step);
    lookout_.await(slot.written);
    const PhaseTimer timer("read_wait");
    const double since_seconds = clock_.seconds();
    const bool is_checkpoint_due = lookout_.await(loaded_, [&] {
        return step.number > 0 && leg_seconds() >= least_leg_share * stopping_.checkpoint_seconds;
    });
    // Only the wait that a scan did not hide counts.
    if (unfinished_scans_ == 0) {
        query_wait_seconds_ += clock_.seconds() - std::max(since_seconds, scanned_at_seconds_.load());
    }
    if (BatchBuffer& batch = batch_of(step); step.round == 0 && batch.held != step.queries) {
        group_.all_gather_in_place(batch.rows.bytes(),
                                   even_extents(step.queries.size(), group_.size(), queries_.row_bytes()));
        batch.held = step.queries;
    }
    if (step.round == 0) group_.broadcast(std::as_writable_bytes(stored_limits_of(step)));
    if (is_checkpoint_due || lookout_.is_stopping()) return false;

    ++unfinished_scans_;
    slot.scanned = submit(scanner_, [this, step] {
        scan(step);
        scanned_at_seconds_ = clock_.seconds();
        --unfinished_scans_;
    });
    return true;
}

void Pipeline::merge(const Step& step) {
    if (!exchange_.is_needed(step.rounds)) return;
    const PhaseTimer timer("merge", &report_.seconds.merge);
    const std::span<Neighbor> lists = lists_of(step);
    exchange_.send(lists);
    std::future<void> merged =
        submit(finisher_, [this, lists, step] { exchange_.merge(lists, step.round == 0); });
    lookout_.await(merged);
    // The next round is already under way, so these serve the one after it, which has this slot again.
    if (step.round + 2 < step.rounds) exchange_.share_limits(slot_of(step).limits.first(step.queries.size()));
}

void Pipeline::collect(const Step& step) {
    if (!exchange_.is_needed(step.rounds)) return;
    const PhaseTimer timer("merge", &report_.seconds.merge);
    exchange_.collect(lists_of(step));
}

void Pipeline::deliver(const Step& step) {
    collect(step);
    if (!group_.is_root()) return;
    slot_of(step).written = submit(finisher_, [this, step] {
        const PhaseTimer timer("write", &report_.seconds.write);
        sink_->write(step.queries, with_stored_lists(step), own_.threads);
    });
}

void Pipeline::end_leg(const StepSequence& steps, const Step& last) {
    // A rank that was ahead may have begun the next step. What it found there is dropped.
    leg_is_ending_ = true;
    for (Slot& slot : slots_) lookout_.await(slot.scanned);
    scanned_pairs_ = report_.pairs.total;

    merge(last);
    std::vector<RowRange> rows_left = gather_ranges(group_, steps.rows_after(last, slot_of(last).finished));
    const bool is_untouched = rows_left == work_[last.item].rows_left;
    const bool is_midway = !is_untouched && !rows_left.empty();
    if (rows_left.empty()) deliver(last);
    if (is_midway) collect(last);
    const RowRange passed = is_untouched ? RowRange{last.queries.begin, last.queries.begin} : last.queries;
    std::vector<WorkItem> left = work_after(work_, passed, is_midway ? rows_left : std::vector<RowRange>());
    for (Slot& slot : slots_) lookout_.await(slot.written);

    may_cut_scans_ = left != work_;
    if (left != work_ && !left.empty()) save(left, is_midway ? std::optional(last) : std::nullopt);
    work_ = std::move(left);
    // The next leg starts in the first buffer, and need not read its queries again if they are at hand.
    if (!work_.empty() && !batches_[1].held.empty() &&
        batches_[1].held.begin == work_.front().queries.begin) {
        std::swap(batches_[0], batches_[1]);
    }
}

void Pipeline::save(const std::vector<WorkItem>& left, std::optional<Step> midway) {
    std::future<void> saved;
    if (group_.is_root() && stopping_.store != nullptr) {
        saved = submit(finisher_, [this, left, midway] {
            const PhaseTimer timer("write", &report_.seconds.write);
            stopping_.store->save(left, midway ? with_stored_lists(*midway) : std::span<const Neighbor>());
        });
    }
    lookout_.await(saved);
}

void Pipeline::report_progress() {
    if (!progress_ || clock_.seconds() - reported_at_seconds_ < progress_interval.count()) return;
    reported_at_seconds_ = clock_.seconds();
    const double share = std::min(static_cast<double>(scanned_pairs_) / std::max(wanted_pairs_, 1.0), 1.0);
    reported_share_ = std::max(reported_share_, share);
    progress_(reported_share_);
}

void Pipeline::configure() {
    const PhaseTimer timer("setup", &report_.seconds.setup);
    const std::vector<std::byte> sample =
        read_sample(train_, own_.part, own_.sample_rows, own_.reader_threads);
    backend_.configure(plan_.shape, own_.sizes,
                       {sample.data(), own_.sample_rows, train_.columns(), train_.type()});
}

void Pipeline::load(const Step& step) {
    slot_of(step).lists.allocate();
    slot_of(step).limits.allocate();
    BatchBuffer& batch = batch_of(step);
    if (step.round > 0) return;
    if (work_[step.item].has_lists) {
        batch.stored_limits.allocate();
        if (group_.is_root()) stopping_.store->read_limits(step.queries, stored_limits_of(step));
    }
    if (batch.held == step.queries) return;
    batch.held = {};
    batch.rows.allocate();
    const RowRange share = even_part({0, step.queries.size()}, group_.size(), group_.rank());
    if (share.empty()) return;
    const int64_t first_row = plan_.first_query_row + step.queries.begin;
    queries_.read({first_row + share.begin, first_row + share.end},
                  batch.rows.data() + share.begin * queries_.row_bytes(), own_.reader_threads);
}

std::span<const Neighbor> Pipeline::tightened_limits(const Step& step) {
    const std::span<const Neighbor> stored = stored_limits_of(step);
    if (step.round == 0) return stored;
    // Waiting for the last round's merge would idle the device. This rank's own lists from that round bound
    // the k-th entry too, beside what all ranks shared of the rounds before it.
    const int64_t k = plan_.shape.question.k;
    const Neighbor* last_lists = slots_.at((step.number - 1) % 2).lists.data();
    const std::span<Neighbor> limits = slot_of(step).limits.first(step.queries.size());
    for (int64_t query = 0; query < step.queries.size(); ++query) {
        const Neighbor own = last_lists[(query + 1) * k - 1];
        limits[query] = step.round == 1 ? own : std::min(own, limits[query]);
        if (!stored.empty()) limits[query] = std::min(limits[query], stored[query]);
    }
    return limits;
}

bool Pipeline::scan_should_end() const {
    return leg_is_ending_ || lookout_.is_stopping() ||
           (may_cut_scans_ && leg_seconds() >= stopping_.checkpoint_seconds);
}

void Pipeline::scan(const Step& step) {
    Slot& slot = slot_of(step);
    slot.finished = {};
    if (leg_is_ending_) return;
    const RowsView batch{batch_of(step).rows.data(), step.queries.size(), queries_.columns(),
                         queries_.type()};
    const ScanRequest request{{batch, plan_.first_query_row + step.queries.begin},
                              tightened_limits(step),
                              lists_of(step),
                              [this](int64_t pairs) {
                                  scanned_pairs_ += pairs;
                                  return !scan_should_end();
                              }};
    try {
        ChunkStream::Run run(stream_, step.run);
        const PhaseTimer timer("scan", &report_.seconds.scan);
        const ScanOutcome outcome = backend_.scan(request, run);
        slot.finished = outcome.finished;
        report_.pairs.reranked += outcome.reranked_pairs;
        report_.seconds.read_wait += outcome.read_wait_seconds;
        report_.longest_launch_seconds =
            std::max(report_.longest_launch_seconds, outcome.longest_launch_seconds);
    } catch (const InvalidRow& invalid) {
        const RowSource& source = invalid.side() == Side::train ? train_ : queries_;
        throw explain_invalid_row(plan_.shape.question.metric, source, invalid.row());
    }
    // The leg ends with a step that was cut short, so the one queued behind it would be wasted.
    if (slot.finished.size() < step.run.size()) leg_is_ending_ = true;
}

std::span<const Neighbor> Pipeline::with_stored_lists(const Step& step) {
    if (work_[step.item].has_lists) stopping_.store->merge_stored(step.queries, lists_of(step));
    return lists_of(step);
}

std::span<Neighbor> Pipeline::stored_limits_of(const Step& step) {
    if (!work_[step.item].has_lists) return {};
    return batch_of(step).stored_limits.first(step.queries.size());
}

std::span<Neighbor> Pipeline::lists_of(const Step& step) {
    return slot_of(step).lists.first(step.queries.size() * plan_.shape.question.k);
}

}  // namespace knn
