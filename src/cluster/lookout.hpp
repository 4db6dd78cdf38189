#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <future>
#include <mutex>

#include "cluster/comm/group.hpp"

namespace knn {

/// Keeps the ranks in touch while their workers are busy, so that a failure or a stop on one of them is known
/// to all within a twentieth of a second, however long the task.
class Lookout {
public:
    /// Is told the least share of its work that any rank had done at the last look, and returns this rank's.
    using Tick = std::function<double(double least_share)>;

    /// Both are called on the thread that waits, at every look. `stop_requested` may be empty.
    Lookout(Group group, std::function<bool()> stop_requested, Tick tick)
        : group_(std::move(group)), stop_requested_(std::move(stop_requested)), tick_(std::move(tick)) {}

    /// The task, made to note what it throws. Once this rank has failed it does nothing, so that neither a
    /// back end nor a sink is called again after it has thrown.
    [[nodiscard]] std::function<void()> guard(std::function<void()> task);

    /// Collective. Waits until every rank's guarded task, if it has one, is done. Throws AgreedError as soon
    /// as any guarded task has failed. Returns whether `condition`, asked after the task, holds on any rank.
    bool await(std::future<void>& task, const std::function<bool()>& condition = {});

    /// Whether some rank has been asked to stop. All ranks learn it in the same await(). On any thread.
    [[nodiscard]] bool is_stopping() const { return is_stopping_; }

private:
    [[nodiscard]] std::exception_ptr failure() const;

    Group group_;
    std::function<bool()> stop_requested_;
    Tick tick_;
    double least_share_ = 0;
    std::atomic<bool> is_stopping_ = false;
    mutable std::mutex mutex_;
    std::exception_ptr failure_;
};

}  // namespace knn
