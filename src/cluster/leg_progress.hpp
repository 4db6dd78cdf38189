#pragma once

#include <atomic>

#include "cluster/search.hpp"

namespace knn {

/// How much of a search is done, as this rank's scans show it and as the caller is told.
class LegProgress {
public:
    /// `callback` must outlive it.
    explicit LegProgress(const ProgressCallback& callback) : callback_(callback) {}

    /// Earlier legs did `share_before` of the work, and this rank has so many pairs in all that is left.
    void begin_leg(double share_before, double pairs);
    /// On the one thread that scans.
    void add_pairs(int64_t pairs) { scanned_pairs_ = scanned_pairs_ + static_cast<double>(pairs); }
    /// A Lookout::Tick.
    double tick(double least_share);
    void finish() const;

private:
    const ProgressCallback& callback_;
    Stopwatch since_report_;
    double reported_share_ = 0;
    double share_before_leg_ = 0;
    /// Empty before the first leg.
    std::optional<double> leg_pairs_;
    std::atomic<double> scanned_pairs_ = 0;
};

}  // namespace knn
