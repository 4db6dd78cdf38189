#pragma once

#include <map>
#include <optional>
#include <vector>

#include "backends/cpu/worker.hpp"

namespace knn::cpu {

/// Everything between two configure() calls. A chunk is prepared in *stretches*, which are kept if the
/// rows are resident. A stretch is searched in *steps*, between which a scan can end. A step is divided into
/// tasks, each a block of queries and a slice of rows.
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
    [[nodiscard]] int64_t step_rows() const;
    /// The rows at which a step can begin are multiples of this.
    [[nodiscard]] int64_t row_unit() const;
    /// Under the present filter.
    const PreparedRows& prepare(Chunk stretch);
    void search_stretch(const ScanRequest& request, Watch& watch, Chunk stretch, ScanOutcome& outcome);
    void search_step(Watch& watch, Chunk stretch, RowRange rows);
    void search_queries(Watch& watch, RowRange queries, const PreparedRows& train, RowRange rows);
    bool sharpen_if_needed();

    Setting setting_;
    std::vector<FilterChoice> ladder_;
    size_t rung_ = 0;
    int64_t stretch_rows_;
    bool is_resident_;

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

    /// Guards the two tallies below.
    std::mutex tally_lock_;
    /// Since the filter was chosen.
    Tally filter_tally_;
    int64_t reranked_pairs_ = 0;
    /// See Watch.
    double most_step_pairs_ = HUGE_VAL;
};

}  // namespace knn::cpu
