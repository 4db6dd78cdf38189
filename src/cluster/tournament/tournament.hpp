#pragma once

#include "cluster/leg_progress.hpp"
#include "cluster/lookout.hpp"
#include "cluster/tournament/match_rows.hpp"
#include "core/buffer.hpp"
#include "index/worker.hpp"

namespace knn {

/// The loop of a self-join in matches, on one rank. Each rank *owns* the lists of an even share of the rows:
///
///     for each wave
///       owners send the last entry of each list, as a limit, to the ranks whose matches have its row
///       each rank reads the rows of its match, and joins them
///       owners receive the lists that were found, and merge them into theirs
///
/// Its checkpoints are those of the plain loop, which can therefore take over after any wave.
class Tournament {
public:
    /// The arguments are run_search()'s, and must outlive it. The plan has a tournament. Not collective.
    Tournament(const Group& group, Backend& backend, const RowSource& rows, ResultSink* sink,
               const Plan& plan, const ProgressCallback& progress, const Stopping& stopping);
    Tournament(const Tournament&) = delete;
    Tournament& operator=(const Tournament&) = delete;
    ~Tournament() { is_over_ = true; }

    /// As Pipeline::run(). Work may also be left because a wave took too long.
    SearchReport run();
    /// The sink and the store have all the rest.
    [[nodiscard]] std::vector<WorkItem> work_left() const { return draw_.work_after(played_); }

private:
    /// Which rows cross between their owners and the matches of a wave. Each range counts along the rows of
    /// one side, and there is one for each rank.
    struct Routes {
        /// Of this rank's match, by owner.
        std::vector<RowRange> by_owner;
        /// Of `places`, by match.
        std::vector<RowRange> by_match;
        /// Among this rank's own lists.
        std::vector<int64_t> places;
    };

    // These are collective.

    /// Runs it on the worker. Returns whether `condition` then holds on any rank.
    bool await(std::function<void()> task, const std::function<bool()>& condition = {});
    /// False if it was cut short on any rank, and then nothing has changed.
    bool play_wave();
    void fetch_limits(const Routes& routes);
    void merge_lists(const Routes& routes);
    /// Gives finished lists to the sink, and the others to the store.
    void save();

    // These run on the worker.

    void restore();
    /// Leaves the lists in `found_`, by the table's numbers. False if it was told to end.
    bool play(int64_t match);
    bool scan(const MatchRows& rows);

    [[nodiscard]] Routes route() const;
    [[nodiscard]] std::span<Neighbor> found() const;
    /// Calls `use` with each number below `lists`.
    void in_parallel(int64_t lists, const auto& use) const;
    [[nodiscard]] RowRange rows_owned_by(int rank) const;
    [[nodiscard]] std::span<Neighbor> lists_of(RowRange own_rows);

    const Group& group_;
    Backend& backend_;
    const RowSource& rows_;
    ResultSink* sink_;
    const Plan& plan_;
    const TournamentPlan& tournament_;
    const Draw& draw_;
    const Stopping& stopping_;
    int64_t k_;
    int threads_;
    LegProgress progress_;
    Lookout lookout_;
    SearchReport report_;

    int64_t played_;
    /// When the last checkpoint was made.
    int64_t saved_played_;
    RowRange own_rows_;
    std::vector<Neighbor> own_lists_;

    // For the match in hand.
    std::vector<Neighbor> limits_;
    HostBuffer found_;
    /// Its rows, unless the back end takes them straight to a device.
    AlignedArray<std::byte> batch_;
    Stopwatch wave_clock_;

    std::atomic<bool> is_over_ = false;
    /// Last, so that it ends before anything that it uses.
    Worker worker_;
};

}  // namespace knn
