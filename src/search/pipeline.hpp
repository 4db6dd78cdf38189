#pragma once

#include <array>
#include <atomic>

#include "search/chunk_stream.hpp"
#include "search/list_exchange.hpp"
#include "search/lookout.hpp"
#include "search/search.hpp"
#include "search/steps.hpp"
#include "search/worker.hpp"

namespace knn {

/// The loop of a search, on one rank.
///
/// The calling thread directs it and makes every MPI call. One worker loads queries, one scans, and one
/// merges and writes. The next scan is queued before the current one ends, so the device goes straight on to
/// it:
///
///     scanner   | scan s          | scan s+1        | scan s+2
///     loader    | load s+1        | load s+2        |
///     finisher  | merge, write s-1| merge, write s  |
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
        std::future<void> scanned;
        /// The sink has let go of `lists`.
        std::future<void> written;
    };

    struct BatchBuffer {
        LazyBuffer<std::byte> rows;
        /// The k-th entries that earlier legs found. Allocated only if there are any.
        LazyBuffer<Neighbor> stored_limits;
        /// The queries that it holds in full.
        RowRange held;
    };

    // On the calling thread.
    void run_leg();
    void begin_loading(const Step& step);
    /// Returns false, with nothing begun, if the leg should end before this step.
    bool begin_scan(const Step& step);
    void merge(const Step& step);
    /// Brings the merged lists to the step's slot on rank 0.
    void collect(const Step& step);
    void deliver(const Step& step);
    void end_leg(const StepSequence& steps, const Step& last);
    /// `midway` is the step in whose slot the first item's new lists lie, if it has any.
    void save(const std::vector<WorkItem>& left, std::optional<Step> midway);
    void report_progress();

    // On the workers.
    void configure();
    void load(const Step& step);
    void scan(const Step& step);
    std::span<const Neighbor> tightened_limits(const Step& step);
    [[nodiscard]] bool scan_should_end() const;
    /// Adds what earlier legs found to the step's lists.
    std::span<const Neighbor> with_stored_lists(const Step& step);

    std::future<void> submit(Worker& worker, std::function<void()> task) {
        return worker.submit(lookout_.guard(std::move(task)));
    }
    [[nodiscard]] double leg_seconds() const { return clock_.seconds() - leg_began_at_seconds_; }
    [[nodiscard]] Slot& slot_of(const Step& step) { return slots_.at(step.number % 2); }
    [[nodiscard]] BatchBuffer& batch_of(const Step& step) { return batches_.at(step.batch % 2); }
    [[nodiscard]] std::span<Neighbor> lists_of(const Step& step);
    /// Empty if the batch has no stored lists.
    [[nodiscard]] std::span<Neighbor> stored_limits_of(const Step& step);

    const Group& group_;
    Backend& backend_;
    const RowSource& train_;
    const RowSource& queries_;
    ResultSink* sink_;
    const Plan& plan_;
    const RankPlan& own_;
    const ProgressCallback& progress_;
    const Stopping& stopping_;

    /// What was left when this leg began.
    std::vector<WorkItem> work_;
    Lookout lookout_;
    ChunkStream stream_;
    ListExchange exchange_;
    std::array<BatchBuffer, 2> batches_;
    std::array<Slot, 2> slots_;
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
    double wanted_pairs_ = 0;
    std::atomic<int64_t> scanned_pairs_ = 0;
    double leg_began_at_seconds_ = 0;
    /// False after a leg that achieved nothing, so that no interval is too short for a search to end.
    bool may_cut_scans_ = true;
    std::atomic<bool> leg_is_ending_ = false;

    // Last, so that they end before anything that they use.
    Worker loader_;
    Worker finisher_;
    Worker scanner_;
};

}  // namespace knn
