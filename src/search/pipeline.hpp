#pragma once

#include <array>
#include <atomic>

#include "search/chunk_stream.hpp"
#include "search/list_exchange.hpp"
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
/// Steps take two slots in turn, as do batches. A task's failure waits in its future until the director comes
/// to it, which every rank does at the same point of the loop: there they agree on it.
class Pipeline {
public:
    /// The arguments are run_search()'s, and must outlive it. Not collective.
    Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
             ResultSink* sink, const Plan& plan, const ProgressCallback& progress);
    /// Ends a scan in progress at its next chance.
    ~Pipeline() { ending_ = true; }
    Pipeline(const Pipeline&) = delete;
    Pipeline& operator=(const Pipeline&) = delete;

    /// Collective, and once only. Returns this rank's own numbers, without the total time. Throws
    /// AgreedError.
    SearchReport run(std::vector<WorkItem> items);

private:
    struct Slot {
        LazyBuffer<Neighbor> lists;
        LazyBuffer<Neighbor> limits;
        std::future<void> scanned;
        /// The sink has let go of `lists`.
        std::future<void> written;
    };

    // On the calling thread.
    void begin_loading(const Step& step);
    void begin_scan(const Step& step);
    void finish(const Step& step);
    /// Waits for a task, if there is one, while reporting progress. Throws what the task threw.
    void await(std::future<void>& task);

    // On the workers.
    void configure();
    void load(const Step& step);
    void scan(const Step& step);
    std::span<const Neighbor> tightened_limits(const Step& step);

    [[nodiscard]] Slot& slot_of(const Step& step) { return slots_.at(step.number % 2); }
    [[nodiscard]] LazyBuffer<std::byte>& batch_of(const Step& step) { return batches_.at(step.batch % 2); }
    [[nodiscard]] std::span<Neighbor> lists_of(const Step& step);

    const Group& group_;
    Backend& backend_;
    const RowSource& train_;
    const RowSource& queries_;
    ResultSink* sink_;
    const Plan& plan_;
    const RankPlan& own_;
    const ProgressCallback& progress_;

    ChunkStream stream_;
    ListExchange exchange_;
    std::array<LazyBuffer<std::byte>, 2> batches_;
    std::array<Slot, 2> slots_;
    std::future<void> loaded_;
    bool sink_has_failed_ = false;

    /// Each field has one thread that writes it.
    SearchReport report_;
    double query_wait_seconds_ = 0;
    Stopwatch clock_;
    double reported_at_seconds_ = 0;
    /// When the scanner's last task ended.
    std::atomic<double> scanned_at_seconds_ = 0;
    std::atomic<int> unfinished_scans_ = 0;
    double wanted_pairs_ = 0;
    std::atomic<int64_t> scanned_pairs_ = 0;
    std::atomic<bool> ending_ = false;

    // Last, so that they end before anything that they use.
    Worker loader_;
    Worker finisher_;
    Worker scanner_;
};

}  // namespace knn
