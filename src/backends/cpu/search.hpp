#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/cpu/worker.hpp"

namespace knn::cpu {

/// Everything between two configure() calls. A chunk is prepared in *stretches*, which are kept if the
/// rows are resident. A stretch is searched in *steps*, between which a scan can end. A step is divided into
/// tasks, each a block of queries and a slice of rows.
///
/// Where the batch's queries are rows of the run, those are *joined*: a step of such rows is scored only
/// against the joined queries from its own first on, and each pair is offered to both lists. So after any
/// step, every list has met all the rows up to its end.
class Search {
public:
    /// `setting` lacks only its frame and choice.
    Search(Setting setting, std::vector<FilterChoice> ladder, const Sizes& sizes, RowsView sample);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;

    static Footprint footprint(const Setting& setting, const std::vector<FilterChoice>& ladder);

    void ask(const Shape& shape, int64_t batch_rows);
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run);

    [[nodiscard]] CpuFilter filter() const { return setting_.choice.kind; }

private:
    void consider_sketch(RowsView queries, int64_t rows);
    /// The queries that are worth joining. Perhaps none.
    [[nodiscard]] RowRange queries_to_join(const ScanRequest& request, RowRange run) const;
    /// The slots that the footprint leaves for a mirror.
    [[nodiscard]] int64_t mirror_room(int64_t batch_rows) const;
    void share_frame(bool is_shared);
    /// Gives up what the joined queries know of the rows from `row` on, as drop_rows_from() does.
    void rejoin_from(int64_t row, const ScanRequest& request);

    [[nodiscard]] bool is_joined(int64_t row) const;
    /// Of the step that begins at that row of the table, with so many left in its stretch.
    [[nodiscard]] int64_t step_rows(int64_t row, int64_t left) const;
    /// Steps and slices prefer multiples of this.
    [[nodiscard]] int64_t row_unit() const;
    /// Under the present filter.
    const PreparedRows& prepare(Chunk stretch);
    void search_stretch(const ScanRequest& request, Watch& watch, Chunk stretch, ScanOutcome& outcome);
    void search_step(Watch& watch, Chunk stretch, RowRange rows);
    /// Begins with a pilot. `join` is as in Task.
    void search_queries(Watch& watch, RowRange queries, Chunk stretch, RowRange rows, Join* join);
    void search_blocks(Watch& watch, const Task& whole);
    /// The step's rows against themselves.
    void search_triangle(Watch& watch, const Task& whole);
    void run_tasks(Watch& watch, int threads, int64_t count, const std::function<Task(int64_t)>& task_of);
    void add_tally(const Tally& tally);
    void move_to(size_t rung);
    bool sharpen_if_needed();

    Setting setting_;
    std::vector<FilterChoice> ladder_;
    size_t rung_;
    int64_t stretch_rows_;
    bool is_resident_;
    /// Under inner product, the centre that the frame does not have at present: zeros, or the sample's.
    std::vector<double> other_centre_;
    /// Made once at most.
    std::optional<Sketch> sketch_;

    /// The stretch in hand, where it is not kept.
    std::optional<PreparedRows> passing_;
    /// By first row.
    std::map<int64_t, PreparedRows> kept_;

    /// What there is room for.
    int64_t batch_rows_ = 0;
    int64_t max_block_queries_ = 0;
    std::optional<PreparedRows> queries_;
    SharedLists lists_;
    std::vector<Worker> workers_;

    /// For one scan.
    std::optional<Join> join_;
    /// The pairs that progress has been told of, beyond those of the finished rows.
    int64_t pairs_ahead_ = 0;

    /// Guards the two tallies below.
    std::mutex tally_lock_;
    /// Since the filter was chosen.
    Tally filter_tally_;
    int64_t reranked_pairs_ = 0;
    /// See Watch.
    double most_step_pairs_ = HUGE_VAL;
};

}  // namespace knn::cpu
