#include "cluster/lookout.hpp"

#include <array>

namespace knn {

std::function<void()> Lookout::guard(std::function<void()> task) {
    return [this, task = std::move(task)] {
        if (failure()) return;
        try {
            task();
        } catch (...) {
            const std::lock_guard lock(mutex_);
            if (!failure_) failure_ = std::current_exception();
        }
    };
}

std::exception_ptr Lookout::failure() const {
    const std::lock_guard lock(mutex_);
    return failure_;
}

bool Lookout::await(std::future<void>& task, const std::function<bool()>& condition) {
    enum Flag { busy, holds, stopping, failed, work_left, flag_count };
    constexpr double all_work = 1 << 30;
    constexpr std::chrono::milliseconds look_interval(50);
    // A rank that is done waits inside the reduction, so the last to finish ends it with no delay.
    for (;;) {
        std::array<int64_t, flag_count> flags{};
        flags[busy] = task.valid() && task.wait_for(look_interval) != std::future_status::ready ? 1 : 0;
        guard([&] {
            flags[work_left] = static_cast<int64_t>((1 - tick_(least_share_)) * all_work);
            flags[holds] = flags[busy] == 0 && condition && condition() ? 1 : 0;
            flags[stopping] = stop_requested_ && stop_requested_() ? 1 : 0;
        })();
        flags[failed] = failure() ? 1 : 0;
        group_.reduce(Reduction::max, flags);

        if (flags[failed] != 0) {
            group_.agree([&] {
                if (const std::exception_ptr own = failure()) std::rethrow_exception(own);
            });
        }
        least_share_ = 1 - static_cast<double>(flags[work_left]) / all_work;
        if (flags[stopping] != 0) is_stopping_ = true;
        if (flags[busy] == 0) {
            task = {};
            return flags[holds] != 0;
        }
    }
}

}  // namespace knn
