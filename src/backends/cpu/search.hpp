#pragma once

#include <vector>

#include "backends/cpu/worker.hpp"

namespace knn::cpu {

/// Everything between two configure() calls. A chunk is searched in *steps*, between which a scan can end;
/// a step is divided into tasks, each a block of queries and a slice of rows.
class Search {
public:
    /// `setting` lacks only its frame and choice.
    Search(Setting setting, std::vector<FilterChoice> ladder, const Sizes& sizes, RowsView sample);
    Search(const Search&) = delete;
    Search& operator=(const Search&) = delete;

    static Footprint footprint(const Setting& setting, const std::vector<FilterChoice>& ladder);

    ScanOutcome scan(const ScanRequest& request, ChunkRun& run);

    [[nodiscard]] CpuFilter filter() const { return setting_.choice.kind; }

private:
    [[nodiscard]] int64_t step_rows() const;
    void search_step(Watch& watch, Chunk step);
    void search_queries(Watch& watch, RowRange queries);
    bool sharpen_if_needed();

    Setting setting_;
    std::vector<FilterChoice> ladder_;
    size_t rung_ = 0;
    int64_t max_step_rows_;
    int64_t max_block_queries_;
    PreparedRows queries_;
    PreparedRows train_;
    SharedLists lists_;
    std::vector<Worker> workers_;

    /// Guards the two tallies below.
    std::mutex tally_lock_;
    /// Since the filter was chosen.
    Tally filter_tally_;
    int64_t reranked_pairs_ = 0;
    /// See Watch.
    double most_step_pairs_ = HUGE_VAL;
};

}  // namespace knn::cpu
