#include "search/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "core/validate.hpp"
#include "search/phase_timer.hpp"

namespace knn {
namespace {

constexpr std::chrono::duration<double> progress_interval(0.2);
constexpr int64_t sample_blocks = 8;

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

}  // namespace

Pipeline::Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                   ResultSink* sink, const Plan& plan, const ProgressCallback& progress)
    : group_(group),
      backend_(backend),
      train_(train),
      queries_(queries),
      sink_(sink),
      plan_(plan),
      own_(plan.ranks[group.rank()]),
      progress_(progress),
      stream_(train, backend, own_),
      exchange_(group, backend, plan),
      batches_{{{backend, plan.batch_rows * queries.row_bytes()},
                {backend, plan.batch_rows * queries.row_bytes()}}},
      slots_{{{{backend, plan.batch_rows * plan.shape.question.k},
               {backend, plan.rounds > 1 ? plan.batch_rows : 0}},
              {{backend, plan.batch_rows * plan.shape.question.k},
               {backend, plan.rounds > 1 ? plan.batch_rows : 0}}}} {}

SearchReport Pipeline::run(std::vector<WorkItem> items) {
    for (const WorkItem& item : items) {
        wanted_pairs_ += static_cast<double>(item.queries.size()) * static_cast<double>(own_.part.size());
    }
    StepSequence steps(std::move(items), plan_.batch_rows, plan_.rounds);
    std::optional<Step> current = steps.next();
    std::optional<Step> next = steps.next();

    std::future<void> configured = scanner_.submit([this] { configure(); });
    if (current) begin_loading(*current);
    group_.agree([&] { await(configured); });
    if (current) begin_scan(*current);
    if (next) begin_loading(*next);

    while (current) {
        if (next) begin_scan(*next);
        // Before the exchange, where a rank that has failed would leave the others waiting.
        group_.agree([&] {
            await(slot_of(*current).scanned);
            exchange_.allocate();
        });
        const std::optional<Step> after_next = steps.next();
        if (after_next) begin_loading(*after_next);
        finish(*current);
        current = std::exchange(next, after_next);
    }

    group_.agree([&] {
        for (Slot& slot : slots_) await(slot.written);
        report_.filter_name = backend_.filter_name();
        if (progress_) progress_(1);
    });
    report_.seconds.read_wait += query_wait_seconds_;
    return report_;
}

void Pipeline::begin_loading(const Step& step) {
    loaded_ = loader_.submit([this, step] { load(step); });
}

void Pipeline::begin_scan(const Step& step) {
    Slot& slot = slot_of(step);
    group_.agree([&] {
        await(slot.written);
        const PhaseTimer timer("read_wait");
        const double since_seconds = clock_.seconds();
        await(loaded_);
        // Only the wait that a scan did not hide counts.
        if (unfinished_scans_ == 0) {
            query_wait_seconds_ += clock_.seconds() - std::max(since_seconds, scanned_at_seconds_.load());
        }
    });
    if (step.round == 0) {
        group_.all_gather_in_place(batch_of(step).bytes(),
                                   even_extents(step.queries.size(), group_.size(), queries_.row_bytes()));
    }
    ++unfinished_scans_;
    slot.scanned = scanner_.submit([this, step] {
        if (ending_) return;
        try {
            scan(step);
        } catch (...) {
            // The back end must not see the scan that is already queued.
            ending_ = true;
            throw;
        }
        scanned_at_seconds_ = clock_.seconds();
        --unfinished_scans_;
    });
}

void Pipeline::finish(const Step& step) {
    Slot& slot = slot_of(step);
    const std::span<Neighbor> lists = lists_of(step);
    const bool is_last_round = step.round + 1 == plan_.rounds;
    if (exchange_.is_needed()) {
        const PhaseTimer timer("merge", &report_.seconds.merge);
        exchange_.send(lists);
        std::future<void> merged =
            finisher_.submit([this, lists, step] { exchange_.merge(lists, step.round == 0); });
        group_.agree([&] { await(merged); });
        // The next round is already under way, so these serve the one after it, which has this slot again.
        if (step.round + 2 < plan_.rounds) exchange_.share_limits(slot.limits.first(step.queries.size()));
        if (is_last_round) exchange_.collect(lists);
    }
    if (is_last_round && group_.is_root()) {
        slot.written = finisher_.submit([this, lists, step] {
            // A sink that has thrown is not called again, though its error may have yet to be agreed on.
            if (std::exchange(sink_has_failed_, true)) return;
            const PhaseTimer timer("write", &report_.seconds.write);
            sink_->write(step.queries, lists, own_.threads);
            sink_has_failed_ = false;
        });
    }
}

void Pipeline::await(std::future<void>& task) {
    if (!task.valid()) return;
    // The clock is read even if the task is done: a search of many short steps never waits long.
    do {
        if (progress_ && clock_.seconds() - reported_at_seconds_ >= progress_interval.count()) {
            reported_at_seconds_ = clock_.seconds();
            progress_(std::min(static_cast<double>(scanned_pairs_) / std::max(wanted_pairs_, 1.0), 1.0));
        }
    } while (task.wait_for(progress_interval / 4) != std::future_status::ready);
    task.get();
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
    if (step.round > 0) return;
    LazyBuffer<std::byte>& batch = batch_of(step);
    batch.allocate();
    const RowRange share = even_part(step.queries, group_.size(), group_.rank());
    if (share.empty()) return;
    queries_.read(share, batch.data() + (share.begin - step.queries.begin) * queries_.row_bytes(),
                  own_.reader_threads);
}

std::span<const Neighbor> Pipeline::tightened_limits(const Step& step) {
    if (step.round == 0) return {};
    // Waiting for the last round's merge would idle the device. This rank's own lists from that round bound
    // the k-th entry too, beside what all ranks shared of the rounds before it.
    const int64_t k = plan_.shape.question.k;
    const Neighbor* last_lists = slots_.at((step.number - 1) % 2).lists.data();
    const std::span<Neighbor> limits = slot_of(step).limits.first(step.queries.size());
    for (int64_t query = 0; query < step.queries.size(); ++query) {
        const Neighbor own = last_lists[(query + 1) * k - 1];
        limits[query] = step.round == 1 ? own : std::min(own, limits[query]);
    }
    return limits;
}

void Pipeline::scan(const Step& step) {
    const RowsView batch{batch_of(step).data(), step.queries.size(), queries_.columns(), queries_.type()};
    const ScanRequest request{
        {batch, step.queries.begin}, tightened_limits(step), lists_of(step), [this](int64_t pairs) {
            scanned_pairs_ += pairs;
            return !ending_;
        }};
    try {
        ChunkStream::Run run(stream_, even_part(own_.part, plan_.rounds, step.round));
        const PhaseTimer timer("scan", &report_.seconds.scan);
        const ScanOutcome outcome = backend_.scan(request, run);
        report_.pairs.total += batch.rows * outcome.finished.size();
        report_.pairs.reranked += outcome.reranked_pairs;
        report_.seconds.read_wait += outcome.read_wait_seconds;
        report_.longest_launch_seconds =
            std::max(report_.longest_launch_seconds, outcome.longest_launch_seconds);
    } catch (const InvalidRow& invalid) {
        const RowSource& source = invalid.side() == Side::train ? train_ : queries_;
        throw explain_invalid_row(plan_.shape.question.metric, source, invalid.row());
    }
}

std::span<Neighbor> Pipeline::lists_of(const Step& step) {
    return slot_of(step).lists.first(step.queries.size() * plan_.shape.question.k);
}

}  // namespace knn
