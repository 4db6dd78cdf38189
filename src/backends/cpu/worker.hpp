#pragma once

#include <array>
#include <mutex>

#include "backends/cpu/slots.hpp"
#include "scan/watch.hpp"

namespace knn::cpu {

/// The batch's lists. With few queries, several threads serve one list.
struct SharedLists {
    std::span<const Neighbor> limits;
    std::span<Neighbor> lists;
    Admission admission;
    /// Empty, or a threshold for each query that rows of the run bear out.
    std::vector<float> seeds;
    /// In place of the limits and the lists.
    const Collector* collector = nullptr;
    std::array<std::mutex, 256> locks;

    std::mutex& lock(int64_t query) { return locks[query % locks.size()]; }

    /// Whether nothing but a query's own row is passed over, and a list has an end.
    [[nodiscard]] bool can_spare_copies() const { return collector == nullptr && !admission.is_grouped(); }
};

/// The queries of a batch that are rows of the run too, and whose pairs are scored only once.
struct Join {
    /// Counted in the batch.
    RowRange queries;
    /// Of the batch's rows from `first_counted` on.
    Copies copies;
    int64_t first_counted;
    Mirror mirror;
};

/// A block of queries and a slice of rows. The tiles that hold the block have room in a worker.
struct Task {
    RowRange block;
    const PreparedRows* train = nullptr;
    RowRange rows;
    /// If both are in it. A query then meets only the rows up to its own, and is offered to those in turn.
    Join* join = nullptr;
    /// It may give up a slow step that a smaller one can replace.
    bool may_give_up = false;
};

/// One thread's search of a block of queries. Pairs that pass the filter wait as candidates, whose upper
/// bounds tighten the threshold; only those still in doubt at the end, or when room runs out, are re-ranked.
class alignas(64) Worker {
public:
    /// `max_queries` is a multiple of tile_queries.
    Worker(const Setting& setting, const PreparedRows& queries, SharedLists& lists, int64_t max_queries);

    static int64_t fixed_bytes(int64_t k, int64_t panel_rows);
    static int64_t bytes_per_query(int64_t k, int64_t panel_rows);

    /// Merges the rows into the lists of the block, or leaves them in the mirror.
    Tally search(Watch& watch, const Task& task);

    /// Gives these of the mirror's slots their first thresholds.
    void open(Mirror& mirror, RowRange queries);
    /// Merges their candidates into the lists.
    Tally close(Watch& watch, Mirror& mirror, RowRange queries);

private:
    void begin(Watch& watch, const Task& task);
    /// Counts pairs that were scored and the pairs that they stand for, and now and then tells the watch.
    /// False if the step has been given up.
    bool count_pairs(int64_t scored, int64_t covered);
    bool report();

    void search_exactly();
    void search_filtered();
    void open_block();
    void close_block();
    /// `rows` lie in one panel.
    bool filter_panel(RowRange rows);
    /// Replaces the scores of sketches by those of whole rows, and returns the hits that are left.
    std::span<Hit> score_in_full(std::span<Hit> hits, int64_t first_row);
    Cuts mirrored_cuts(RowRange rows, int64_t first_row);
    void take_hit(int64_t query, int64_t row, float accumulator);
    void take_mirrored_hit(int64_t query, int64_t row, LevelBounds bounds);

    void open_slot(Slot& slot, float threshold);
    void add(Slot& slot, Candidate candidate);
    void schedule_review(Slot& slot) const;
    void tighten(Slot& slot);
    void lower_threshold(Slot& slot, float threshold);
    void drain(Slot& slot);
    void rerank_up_to(Slot& slot, float upper);
    int64_t screen(const Slot& slot, int64_t count);
    Neighbor rerank(int64_t query, const PreparedRows& train, int64_t count);
    [[nodiscard]] float level(const Slot& slot, double key) const;

    /// `row` counts among the task's prepared ones.
    [[nodiscard]] bool is_surplus(int64_t row) const;
    [[nodiscard]] bool admits(int64_t query, int64_t row) const;
    /// In a join, the query that the row is.
    [[nodiscard]] int64_t as_query(int64_t row) const;
    [[nodiscard]] bool is_in_mirror(int64_t query) const;
    [[nodiscard]] std::span<Neighbor> list_of(int64_t query) const;
    /// What a new neighbour must sort before. Needs the query's lock.
    [[nodiscard]] Neighbor bar_of(int64_t query) const;

    const Setting& setting_;
    const PreparedRows& queries_;
    SharedLists& lists_;
    int64_t k_;
    int64_t capacity_;
    Task task_;
    /// That of the block's first tile. The arrays with an entry a query start there.
    int64_t first_query_ = 0;
    Watch* watch_ = nullptr;
    Tally tally_;
    /// As it was at the last report().
    Tally reported_;
    int64_t unreported_pairs_ = 0;
    size_t next_counted_hit_ = 0;
    AlignedArray<Slot> slots_;
    AlignedArray<CutTerms> cut_terms_;
    /// What FilterJob::mirrored refers to.
    AlignedArray<CutTerms> mirrored_query_terms_;
    AlignedArray<uint8_t> mirrored_queries_;
    AlignedArray<float> mirrored_row_terms_;
    AlignedArray<Candidate> candidates_;
    AlignedArray<Hit> hits_;
    AlignedArray<Hit> hits_by_row_;
    /// As ordinals.
    AlignedArray<int32_t> levels_;
    AlignedArray<int32_t> rows_;
    AlignedArray<double> keys_;
    AlignedArray<Neighbor> found_;
    AlignedArray<Pair> pairs_;
};

}  // namespace knn::cpu
