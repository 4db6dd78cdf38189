#include "cluster/leg_progress.hpp"

#include <algorithm>
#include <cmath>

namespace knn {

void LegProgress::begin_leg(double share_before, double pairs) {
    share_before_leg_ = share_before;
    leg_pairs_ = pairs;
    scanned_pairs_ = 0;
}

double LegProgress::tick(double least_share) {
    constexpr double interval_seconds = 0.2;
    if (callback_ && since_report_.seconds() >= interval_seconds) {
        since_report_ = {};
        reported_share_ = std::max(reported_share_, least_share);
        callback_(reported_share_);
    }
    if (!leg_pairs_) return 0;
    const double scanned = scanned_pairs_;
    return scanned >= *leg_pairs_ ? 1 : std::lerp(share_before_leg_, 1.0, scanned / *leg_pairs_);
}

void LegProgress::finish() const {
    if (callback_) callback_(1);
}

}  // namespace knn
