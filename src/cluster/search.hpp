#pragma once

// A search of tables that every rank can read.

#include <functional>
#include <limits>
#include <optional>
#include <string>

#include "cluster/comm/group.hpp"
#include "cluster/plan.hpp"
#include "cluster/work.hpp"
#include "core/goal.hpp"
#include "core/result_sink.hpp"
#include "core/row_source.hpp"
#include "scan/backend.hpp"

namespace knn {

/// The rows of each table that take part: all, where no range is given. Neighbours keep their numbers in the
/// whole table, and a query is left out of its own list by its number in the whole table. The result has a
/// row for each selected query, numbered from 0.
struct RowSelection {
    std::optional<RowRange> train;
    std::optional<RowRange> queries;

    [[nodiscard]] RowRange train_rows(const RowSource& source) const {
        return train.value_or(RowRange{0, source.rows()});
    }
    [[nodiscard]] RowRange query_rows(const RowSource& source) const {
        return queries.value_or(RowRange{0, source.rows()});
    }
};

struct PlanOptions {
    /// This rank's own.
    Budget budget;
    /// This and the rest are the same on every rank.
    PlanOverrides overrides;
    RowSelection selection;
    /// To resume: what the CheckpointStore was last given by a search of the same question and rows.
    std::optional<std::vector<WorkItem>> work_left;
    /// As Stopping will have it.
    double checkpoint_seconds = std::numeric_limits<double>::infinity();
};

/// How a search survives its process. By default it does not.
struct Stopping {
    /// Rank 0's is used or, where owners write, every rank's. It is needed if the search is resumed or the
    /// interval is finite; without one, a stop saves nothing. It is given new work only when there has been
    /// progress, and nothing at the end.
    CheckpointStore* store = nullptr;
    /// The longest time from one checkpoint to the next. With 0, one is made at every chance.
    double checkpoint_seconds = std::numeric_limits<double>::infinity();
    /// Optional, and polled on the calling thread. Once it is true on any rank, all make a checkpoint and
    /// return.
    std::function<bool()> requested;
    /// Optional, and collective. Called on the calling thread before each checkpoint. It may throw
    /// AgreedError.
    std::function<void()> before_save;
};

/// Each is the slowest rank's. Phases overlap, so they do not add up to the total.
struct PhaseSeconds {
    /// The whole call.
    double total = 0;
    /// Planning, sampling and Backend::configure().
    double setup = 0;
    /// The back end had nothing to do because training rows or queries had not been read.
    double read_wait = 0;
    /// Inside Backend::scan().
    double scan = 0;
    /// Exchanging and merging lists.
    double merge = 0;
    /// Inside ResultSink::write() and the CheckpointStore.
    double write = 0;
};

/// Pairs of a query and a training row, summed over the ranks.
struct PairCounts {
    /// Finished, by this call or before it.
    Pairs total = 0;
    /// Finished before this call.
    Pairs resumed = 0;
    /// Skipped without being filtered.
    Pairs pruned = 0;
    /// Those whose float64 distance was computed.
    int64_t reranked = 0;
};

/// The same on every rank.
struct SearchReport {
    PhaseSeconds seconds;
    PairCounts pairs;
    /// Queries, limits and lists that ranks received from other ranks, summed over the ranks.
    int64_t bytes_exchanged = 0;
    /// Each rank's part of that.
    std::vector<int64_t> bytes_received;
    /// What each rank wrote of the result's arrays. It is left to the caller.
    std::vector<int64_t> bytes_written;
    /// With buckets: the training rows in each rank's, and what all wrote to scratch files.
    std::vector<int64_t> bucket_rows;
    int64_t bytes_spilled = 0;
    Skipped skipped;
    Split split = Split::train;
    Method method = Method::filter;
    /// On any rank's device.
    double longest_launch_seconds = 0;
    /// Backend::filter_name() on rank 0.
    std::string filter_name;
    /// It was asked to stop, and work is left.
    bool stopped = false;
};

/// Collective. Turns each rank's own times and counts into the group's.
void combine_reports(const Group& group, SearchReport& report);

/// Receives the share of this call's work that is done, from 0 to 1, going by the rank that is furthest
/// behind. It is called on the calling thread, a few times a second, and with 1 on success. Ranks need not
/// all have one. If it throws, the search fails.
using ProgressCallback = std::function<void(double share_done)>;

/// Throws InputError if the question or the selection does not suit the tables. It needs no back end, so it
/// can come first.
void check_question(const RowSource& train, const RowSource& queries, const Question& question,
                    const RowSelection& selection = {}, Aim aim = Aim::nearest);

/// Collective. For the k nearest, without groups. Runs check_question(), and plans. It reads only the samples
/// for Backend::forecast(). Every rank has sources for the same two tables; in a self-join they may be one
/// object. Throws AgreedError.
Plan plan_search(const Group& group, const Backend& backend, const RowSource& train, const RowSource& queries,
                 const Question& question, const PlanOptions& options);

/// Collective. Carries out what plan_search() returned for the same arguments. Rank 0's sink receives every
/// unfinished query's list, in order and on another thread; other ranks may pass null. Where owners write,
/// each rank's receives its own queries' instead. Throws AgreedError, after which the sink holds only some
/// lists and the back end can be used again.
SearchReport run_search(const Group& group, Backend& backend, const RowSource& train,
                        const RowSource& queries, ResultSink* sink, const Plan& plan,
                        const ProgressCallback& progress = {}, const Stopping& stopping = {});

/// plan_search(), then run_search().
SearchReport search(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                    ResultSink* sink, const Question& question, const PlanOptions& options,
                    const ProgressCallback& progress = {}, const Stopping& stopping = {});

}  // namespace knn
