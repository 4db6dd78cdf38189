#pragma once

#include <algorithm>

namespace knn::opencl {

/// Learns how much work a kernel does in 25 ms. OpenCL tells nothing useful of a device's speed, and a
/// display's watchdog kills a launch that takes too long, so it starts small and grows only as far as it has
/// seen.
class LaunchSizer {
public:
    explicit LaunchSizer(double first_work) : work_(first_work) {}

    [[nodiscard]] double work() const { return work_; }

    void record(double work, double seconds) {
        constexpr double wanted_seconds = 0.025;
        constexpr double most_growth = 4;
        const double fitting = work * std::min(wanted_seconds / std::max(seconds, 1e-9), most_growth);
        // A short launch may have had too little work to fill the device, so it is no reason to shrink.
        work_ = seconds > wanted_seconds ? std::min(work_, fitting) : std::max(work_, fitting);
    }

private:
    double work_;
};

}  // namespace knn::opencl
