#pragma once

#include <functional>

#include "backend/cuda/gpu.hpp"
#include "backend/cuda/pace.hpp"
#include "backend/cuda/workspace.hpp"

namespace knn::cuda {

/// What one scan works with.
struct SweepContext {
    Gpu& gpu;
    Workspace& workspace;
    Filter filter;
    Space space;
    float min_scale;
    Batch batch;
    /// As in ScanRequest. It is called after each stage.
    std::function<bool(int64_t)> progress;
};

/// The kernels of one scan, in their order: it takes a batch through spans of training rows that are on the
/// device. Every function splits its work into launches that fit the GPU's LaunchBudget.
class Sweep {
public:
    /// Empties the lists. `upload` says that the batch is not on the device yet.
    Sweep(SweepContext context, bool upload, std::span<const Neighbor> limits);

    /// The most rows that prepare() takes.
    [[nodiscard]] int64_t max_prepare_rows() const;
    /// About a second of work for filter(), which is how long a stop may have to wait.
    [[nodiscard]] int64_t max_span_rows() const;

    /// Rounds stored rows that begin at a multiple of tile_rows.
    void prepare(int first_slot, int rows);

    /// Finds every candidate among prepared slots.
    void filter(int first_slot, int rows);

    /// Re-ranks and merges all candidates, after which their rows are no longer needed.
    void drain();

    /// Drains, and downloads the lists. Returns the number of pairs that were re-ranked.
    int64_t finish(std::span<Neighbor> lists);

    [[nodiscard]] bool told_to_end() const { return told_to_end_; }

private:
    void upload_batch();
    /// Waits for the device. Throws InvalidRow.
    Tally wait();
    StageTally run_stage(Operand operand, QuerySet set, TileSet tiles, int* overflowed);
    void retry(QuerySet set, TileSet tiles);
    void scan_exactly(QuerySet set, TileSet tiles);
    void drain(QuerySet set, int min_count);
    void merge(QuerySet set, int min_count);

    [[nodiscard]] double filter_pairs_per_launch() const;
    [[nodiscard]] TileSet next_stage(const Pace& pace, QuerySet set, TileSet tiles, int done) const;

    SweepContext context_;
    Gpu& gpu_;
    Workspace& workspace_;
    QuerySet all_;
    Pace pace_;
    bool told_to_end_ = false;
};

}  // namespace knn::cuda
