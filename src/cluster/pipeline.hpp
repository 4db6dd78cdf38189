#pragma once

#include "cluster/delivery.hpp"
#include "cluster/scan_queue.hpp"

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
class Pipeline {
public:
    /// The arguments are run_search()'s, and must outlive it. Not collective.
    Pipeline(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
             ResultSink* sink, const Plan& plan, const ProgressCallback& progress, const Stopping& stopping);

    /// Collective, and once only. Returns this rank's own numbers, without the total time and the resumed
    /// pairs. Throws AgreedError.
    SearchReport run();

private:
    // All are collective.

    /// The steps up to the next checkpoint.
    void run_leg();
    /// Returns whether every rank finished its run.
    bool await_scan(const Step& step);
    void merge(const Step& step);
    void share_limits(const Step& step);
    void end_leg(const StepSequence& steps, const Step& last);
    /// Under the query split, cuts the step back to the rows that every rank finished.
    void keep_common_front(const Step& step);

    Backend& backend_;
    Crew crew_;
    // These have the workers, which must end before anything that they use.
    Delivery delivery_;
    ScanQueue scans_;
};

}  // namespace knn
