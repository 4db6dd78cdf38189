#pragma once

#include <array>
#include <atomic>

#include "cluster/list_exchange.hpp"
#include "cluster/lookout.hpp"
#include "cluster/search.hpp"
#include "cluster/steps.hpp"
#include "index/scanner.hpp"
#include "index/worker.hpp"

namespace knn {

/// The loop of a search, on one rank.
///
/// The calling thread directs it and makes every MPI call. It also merges. One worker loads queries,
/// one scans, and one writes. The next scan is queued before the current one ends, so the device goes
/// straight on to it:
///
///     scanner   | scan s          | scan s+1        | scan s+2
///     loader    | load s+1        | load s+2        |
///     caller    | merge s-1       | merge s         |
///     writer    |       write s-1 |       write s   |
///
/// Only the scans of an opening (see Rounds) wait for the merge before them.
///
/// Steps take two slots in turn, as do batches. A *leg* is the steps between two checkpoints. Each leg starts
/// from what the one before it saved, just as a resumed search does, so the lists of an unfinished batch wait
/// in the store, and only their last entries take memory.
class Pipeline {
public:
    /// The arguments are run_search()'s, and must outlive it. Not collective.
    Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
             ResultSink* sink, const Plan& plan, const ProgressCallback& progress, const Stopping& stopping);
    /// Ends a scan in progress at its next chance.
    ~Pipeline() { leg_is_ending_ = true; }
    Pipeline(const Pipeline&) = delete;
    Pipeline& operator=(const Pipeline&) = delete;

    /// Collective, and once only. Returns this rank's own numbers, without the total time and the resumed
    /// pairs. Throws AgreedError.
    SearchReport run();

private:
    struct Slot {
        LazyBuffer<Neighbor> lists;
        LazyBuffer<Neighbor> limits;
        /// The front of the step's run that `lists` cover.
        RowRange finished;
        int64_t pruned_pairs = 0;
        std::future<void> scanned;
        /// The sink has let go of `lists`. Used only where there is one rank.
        std::future<void> written;
    };

    struct BatchBuffer {
        LazyBuffer<std::byte> rows;
        /// The k-th entries that earlier legs found. Allocated only if there are any. Rank 0 has room for the
        /// whole batch's.
        LazyBuffer<Neighbor> stored_limits;
        /// The batch whose portion it holds in full.
        RowRange held;
    };

    [[nodiscard]] BatchBuffer make_batch_buffer() const;
    [[nodiscard]] Slot make_slot() const;

    // On the calling thread.
    void run_leg();
    void begin_loading(const Step& step);
    /// Queues the scan or, if that waits for limits, any pilot. Returns false, with nothing begun, if the leg
    /// should end before this step.
    bool begin_step(const Step& step);
    void share_batch(const Step& step);
    void begin_waiting_scan(const Step& step);
    void begin_scan(const Step& step);
    void count_pairs(const Step& step);
    void merge(const Step& step);
    void share_limits(const Step& step);
    /// Brings the merged lists to batch_lists_of() on rank 0.
    void collect(const Step& step);
    void deliver(const Step& step);
    void end_leg(const StepSequence& steps, const Step& last);
    /// Under the query split, cuts the step back to the rows that every rank finished.
    void keep_common_front(const Step& step);
    /// `midway` is the step whose batch is the first item, if that has new lists.
    void save(const std::vector<WorkItem>& left, std::optional<Step> midway);
    /// A Lookout::Tick.
    double report_progress(double least_share);

    // On the workers.
    void configure();
    void load(const Step& step);
    void pilot(const Step& step);
    void scan(const Step& step);
    /// `queries` are counted from the start of the step's portion.
    [[nodiscard]] Batch batch_rows(const Step& step, RowRange queries);
    ScanOutcome call_backend(const ScanRequest& request, RowRange rows);
    std::span<const Neighbor> tightened_limits(const Step& step);
    [[nodiscard]] Urge urge() const;
    /// Adds what earlier legs found to the step's lists.
    std::span<const Neighbor> with_stored_lists(const Step& step);

    std::future<void> submit(Worker& worker, std::function<void()> task) {
        return worker.submit(lookout_.guard(std::move(task)));
    }
    [[nodiscard]] double leg_seconds() const { return clock_.seconds() - leg_began_at_seconds_; }
    [[nodiscard]] Slot& slot_of(const Step& step) { return slots_.at(step.number % 2); }
    [[nodiscard]] BatchBuffer& batch_of(const Step& step) { return batches_.at(step.batch % 2); }
    /// Where each rank's portion lies in an array with `query_bytes` for each query of the batch.
    [[nodiscard]] std::vector<Extent> portion_extents(const Step& step, int64_t query_bytes) const;
    /// For the whole batch, on rank 0.
    [[nodiscard]] std::span<Neighbor> batch_lists_of(const Step& step);

    // For the step's portion.
    [[nodiscard]] std::span<Neighbor> lists_of(const Step& step);
    [[nodiscard]] std::span<Neighbor> limits_of(const Step& step);
    /// Empty if the batch has no stored lists.
    [[nodiscard]] std::span<Neighbor> stored_limits_of(const Step& step);

    const Group& group_;
    /// The ranks that scan the same queries: all of them, or this one alone.
    Group team_;
    Backend& backend_;
    const RowSource& queries_;
    ResultSink* sink_;
    const Plan& plan_;
    const RankPlan& own_;
    const ProgressCallback& progress_;
    const Stopping& stopping_;

    /// What was left when this leg began.
    std::vector<WorkItem> work_;
    Lookout lookout_;
    Scanner rows_;
    ListExchange exchange_;
    std::array<BatchBuffer, 2> batches_;
    std::array<Slot, 2> slots_;
    /// On rank 0 of several: a batch's lists, until the sink has let go of them.
    LazyBuffer<Neighbor> collected_;
    std::future<void> collected_written_;
    std::future<void> configured_;
    std::future<void> loaded_;

    /// Each field has one thread that writes it.
    SearchReport report_;
    double query_wait_seconds_ = 0;
    Stopwatch clock_;
    double reported_at_seconds_ = 0;
    double reported_share_ = 0;
    /// When the scanner's last task ended.
    std::atomic<double> scanned_at_seconds_ = 0;
    std::atomic<int> unfinished_scans_ = 0;
    /// The share of this call's work that earlier legs did, and this rank's pairs in this one.
    double share_before_leg_ = 0;
    std::optional<double> leg_pairs_;
    std::atomic<double> scanned_pairs_ = 0;
    double leg_began_at_seconds_ = 0;
    std::atomic<bool> leg_is_ending_ = false;

    // Last, so that they end before anything that they use.
    Worker loader_;
    Worker writer_;
    Worker scanner_;
};

}  // namespace knn
