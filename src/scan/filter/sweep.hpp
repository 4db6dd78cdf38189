#pragma once

#include "scan/filter/device.hpp"
#include "scan/filter/pace.hpp"
#include "scan/watch.hpp"

namespace knn::device {

/// The steps of one scan, in their order: it takes a batch through spans of training rows that are on the
/// device. Every function splits its work into launches that fit the device's LaunchBudget.
class Sweep {
public:
    /// `upload` says that the batch is not on the device yet. `most_span_pairs` is for a Watch.
    Sweep(Device& device, const Shape& shape, const ScanRequest& request, bool upload,
          double& most_span_pairs);

    /// Readies all queries now. Otherwise the first stage does so part by part, and hides their upload.
    void admit_all() { admit_until(all_.count); }

    /// The most rows for one Device::prepare_train().
    [[nodiscard]] int64_t max_prepare_rows() const;
    /// About a second of work for filter(), or a few on data that defeats the filter.
    [[nodiscard]] int64_t max_span_rows() const;

    /// Finds every candidate among prepared slots. False if it was told to end, and gave them up.
    [[nodiscard]] bool filter(int first_slot, int rows);

    /// Re-ranks and merges all candidates, after which their rows are no longer needed.
    void drain();

    /// Drains, and downloads the lists. Returns the number of pairs that were re-ranked.
    int64_t finish();

    [[nodiscard]] bool told_to_end() const { return watch_.is_ending(); }

private:
    /// Uploads and prepares, if need be, the queries before `end`, and empties their lists. Each only once.
    void admit_until(int end);
    /// Throws InvalidRow.
    Tally wait();
    StageTally run_stage(Members members, TileSet tiles);
    void retry(Members members, TileSet tiles);
    void scan_exactly(Members members, TileSet tiles);
    void drain(Members members, int min_count);
    void merge(Members members, int min_count);

    [[nodiscard]] double pairs_per_launch() const;
    [[nodiscard]] double read_rows_per_launch() const;
    [[nodiscard]] TileSet next_stage(const Pace& pace, Members members, TileSet tiles, int done) const;

    Device& device_;
    /// The caller's, with a collector's radius as its limits.
    ScanRequest request_;
    std::vector<Neighbor> radius_limits_;
    bool is_grouped_;
    int64_t columns_;
    int64_t k_;
    int capacity_;
    Members all_;
    Pace pace_;
    bool must_upload_;
    int admitted_ = 0;
    const double& most_span_pairs_;
    Watch watch_;
};

}  // namespace knn::device
