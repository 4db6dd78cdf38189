#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace knn {

/// A thread that runs tasks in the order given. OpenMP keeps a team for each thread that has used one, so a
/// thread that lives long starts its team only once.
class Worker {
public:
    Worker();
    /// Waits for the running task, and drops those that have not begun.
    ~Worker();
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    /// The future carries what the task threw.
    std::future<void> submit(std::function<void()> task);

private:
    void serve();

    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<std::packaged_task<void()>> tasks_;
    bool ending_ = false;
    std::thread thread_;
};

}  // namespace knn
