#pragma once

#include <atomic>

#include "cluster/crew.hpp"
#include "index/scanner.hpp"

namespace knn {

/// Keeps the back end busy. One worker loads a step's queries and another scans, and the next scan is queued
/// before the current one ends. Its members are for the thread that directs the search.
class ScanQueue {
public:
    /// The arguments must outlive it.
    ScanQueue(Crew& crew, Backend& backend, const RowSource& train, const RowSource& queries)
        : crew_(crew),
          queries_(queries),
          rows_(train, backend, crew.own),
          footprint_(backend.footprint(crew.plan.shape)) {}
    /// Ends a scan in progress at its next chance.
    ~ScanQueue() { is_ending_ = true; }
    ScanQueue(const ScanQueue&) = delete;
    ScanQueue& operator=(const ScanQueue&) = delete;

    // These three return at once.
    void begin_configuring();
    void begin_leg() { is_ending_ = false; }
    void begin_loading(const Step& step);

    // The rest are collective.
    void await_configured() { crew_.lookout.await(configured_); }
    /// For the step that was loaded last: queues its scan or, if that waits for limits, any pilot. Returns
    /// false, with nothing begun, if the leg should end before this step.
    bool begin(const Step& step);
    /// For a step that waits for limits, once the one before it has shared them.
    void begin_waiting(const Step& step);
    /// Cuts short what is queued, and waits for it.
    void end_leg();

    /// For which the back end had nothing to do because queries had not been read.
    [[nodiscard]] double query_wait_seconds() const { return query_wait_seconds_; }

private:
    /// Whether a device takes the step's queries from the training rows that it holds.
    [[nodiscard]] bool is_joined(const Step& step) const;
    void share_batch(const Step& step);
    void begin_scan(const Step& step);

    // On the workers.
    void load(const Step& step);
    void pilot(const Step& step);
    void scan(const Step& step);
    /// `queries` are counted from the start of the step's portion.
    [[nodiscard]] Batch batch_rows(const Step& step, RowRange queries);
    ScanOutcome call_backend(const ScanRequest& request, RowRange rows);
    std::span<const Neighbor> tightened_limits(const Step& step);
    /// For the step's portion. Empty if the batch has no stored lists.
    [[nodiscard]] std::span<Neighbor> stored_limits_of(const Step& step);
    [[nodiscard]] Urge urge() const;

    Crew& crew_;
    const RowSource& queries_;
    Scanner rows_;
    Footprint footprint_;
    std::future<void> configured_;
    std::future<void> loaded_;
    std::atomic<bool> is_ending_ = false;

    Stopwatch clock_;
    double query_wait_seconds_ = 0;
    /// When the scanner's last task ended.
    std::atomic<double> scanned_at_seconds_ = 0;
    std::atomic<int> unfinished_scans_ = 0;

    // Last, so that they end before anything that they use.
    Worker loader_;
    Worker scanner_;
};

}  // namespace knn
