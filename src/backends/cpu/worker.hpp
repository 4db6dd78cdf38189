#pragma once

#include <array>
#include <mutex>

#include "backends/cpu/prepared_rows.hpp"
#include "scan/watch.hpp"

namespace knn::cpu {

/// The batch's lists. With few queries, several threads serve one list.
struct SharedLists {
    std::span<const Neighbor> limits;
    std::span<Neighbor> lists;
    Admission admission;
    /// In place of the limits and the lists.
    const Collector* collector = nullptr;
    std::array<std::mutex, 256> locks;

    std::mutex& lock(int64_t query) { return locks[query % locks.size()]; }
};

/// One thread's search of a block of queries. Pairs that pass the filter wait as candidates, whose upper
/// bounds tighten the threshold; only those still in doubt at the end, or when room runs out, are re-ranked.
class alignas(64) Worker {
public:
    /// `max_queries` is a multiple of tile_queries.
    Worker(const Setting& setting, const PreparedRows& queries, SharedLists& lists, int64_t max_queries);

    static int64_t fixed_bytes(int64_t k);
    static int64_t bytes_per_query(int64_t k, int64_t panel_rows);

    /// Merges the rows into the lists of the block. The block starts at a tile, and the rows at a panel.
    /// It `may_give_up` a slow step that a smaller one can replace.
    Tally search(Watch& watch, RowRange block, const PreparedRows& train, RowRange rows, bool may_give_up);

private:
    struct Candidate {
        LevelBounds bounds;
        int32_t row;
    };

    /// The state of one query of the block.
    struct Slot {
        int64_t query;
        Candidate* candidates;
        int64_t count;
        /// The count at which to tighten next.
        int64_t review_count;
        float threshold;
    };

    static int64_t capacity_for(int64_t k);

    /// Counts pairs, and now and then tells the watch. False if the step has been given up.
    bool count_pairs(int64_t pairs);
    bool report();

    void search_exactly(RowRange rows);
    void search_filtered(RowRange rows);
    void filter_panel(int64_t first_row);
    void review(Slot& slot);
    void schedule_review(Slot& slot) const;
    void tighten(Slot& slot);
    void lower_threshold(Slot& slot, float threshold);
    void drain(Slot& slot);
    void rerank_up_to(Slot& slot, float upper);
    int64_t screen(int64_t query, int64_t count);
    Neighbor rerank(int64_t query, int64_t count);
    [[nodiscard]] float level(const Slot& slot, double key) const;
    /// `row` counts among the prepared ones.
    [[nodiscard]] bool admits(int64_t query, int64_t row) const;
    [[nodiscard]] std::span<Neighbor> list_of(int64_t query) const;
    /// What a new neighbour must sort before. Needs the query's lock.
    [[nodiscard]] Neighbor bar_of(int64_t query) const;

    const Setting& setting_;
    const PreparedRows& queries_;
    SharedLists& lists_;
    int64_t k_;
    int64_t capacity_;
    RowRange block_;
    const PreparedRows* train_ = nullptr;
    Watch* watch_ = nullptr;
    bool may_give_up_ = false;
    Tally tally_;
    /// As it was at the last report().
    Tally reported_;
    AlignedArray<Slot> slots_;
    AlignedArray<CutTerms> cut_terms_;
    AlignedArray<Candidate> candidates_;
    AlignedArray<Hit> hits_;
    /// As ordinals.
    AlignedArray<int32_t> levels_;
    AlignedArray<int32_t> rows_;
    AlignedArray<double> keys_;
    AlignedArray<Neighbor> found_;
    AlignedArray<Pair> pairs_;
};

}  // namespace knn::cpu
