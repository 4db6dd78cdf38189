#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

namespace knn {

/// A thread that runs tasks in the order given. OpenMP keeps a team for each thread that has used one, so a
/// thread that lives long starts its team only once.
class Worker {
public:
    /// With more threads than one, tasks begin in the order given, and overlap.
    explicit Worker(int threads = 1);
    /// Waits for the running tasks, and drops those that have not begun.
    ~Worker();
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;

    /// The future carries what the task threw.
    std::future<void> submit(std::function<void()> task);

private:
    void serve();
    void end();

    std::mutex mutex_;
    std::condition_variable wake_;
    std::deque<std::packaged_task<void()>> tasks_;
    bool ending_ = false;
    std::vector<std::thread> threads_;
};

/// Tasks of workers that are waited for even when an exception passes.
class Tasks {
public:
    Tasks() = default;
    Tasks(const Tasks&) = delete;
    Tasks& operator=(const Tasks&) = delete;
    ~Tasks() { wait(); }

    void start(Worker& worker, std::function<void()> task);
    /// Waits for all, and throws what the first to be started among the failed ones threw.
    void finish();

private:
    void wait() const;

    std::vector<std::future<void>> started_;
};

}  // namespace knn
