#pragma once

#include <algorithm>

namespace knn::opencl {

/// Learns how much work a kernel does in 25 ms. OpenCL tells nothing useful of a device's speed, and a
/// display's watchdog kills a launch that takes too long, so it starts small and grows in steps.
class LaunchSizer {
public:
    static constexpr double wanted_seconds = 0.025;

    explicit LaunchSizer(double first_work) : work_(first_work) {}

    [[nodiscard]] double work() const { return work_; }

    void record(double work, double seconds) {
        constexpr double most_growth = 4;
        const double fitting = work * wanted_seconds / std::max(seconds, 1e-9);
        // A small launch understates the rate, so it is a safe reason to grow, and no reason to shrink.
        work_ = seconds > wanted_seconds ? std::min(work_, fitting)
                                         : std::clamp(fitting, work_, most_growth * work_);
    }

private:
    double work_;
};

}  // namespace knn::opencl
