#pragma once

#include <vector>

#include "backend/cpu/worker.hpp"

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
    void search_step(const ScanRequest& request, Chunk step);
    void search_queries(const ScanRequest& request, RowRange queries);
    bool sharpen_if_needed();
    void report_progress(const ScanRequest& request);

    Setting setting_;
    std::vector<FilterChoice> ladder_;
    size_t rung_ = 0;
    int64_t max_step_rows_;
    int64_t max_block_queries_;
    PreparedRows queries_;
    PreparedRows train_;
    SharedLists lists_;
    std::vector<Worker> workers_;

    /// Guards the three tallies below.
    std::mutex tally_lock_;
    /// Since the filter was chosen.
    Tally filter_tally_;
    int64_t reranked_pairs_ = 0;
    int64_t unreported_pairs_ = 0;
    bool is_ending_ = false;
};

}  // namespace knn::cpu
