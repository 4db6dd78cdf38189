#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "core/rows.hpp"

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

/// A Worker that starts when it is first needed, on any thread.
class LazyWorker {
public:
    explicit LazyWorker(int threads = 1) : threads_(threads) {}

    [[nodiscard]] int threads() const { return threads_; }
    Worker& get();

    /// Calls body(part) for even parts of `whole`, none of them empty, and waits. The threads then
    /// sleep. An OpenMP team would spin for many milliseconds, on the cores that feed a device.
    void share(RowRange whole, int64_t most_parts, const std::function<void(RowRange)>& body);

private:
    int threads_;
    std::once_flag started_;
    std::optional<Worker> worker_;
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
