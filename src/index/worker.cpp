#include "index/worker.hpp"

#include <algorithm>

namespace knn {

Worker::Worker(int threads) {
    try {
        for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
    } catch (...) {
        end();
        throw;
    }
}

Worker::~Worker() {
    end();
}

void Worker::end() {
    {
        const std::lock_guard lock(mutex_);
        ending_ = true;
    }
    wake_.notify_all();
    for (std::thread& thread : threads_) thread.join();
}

std::future<void> Worker::submit(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    std::future<void> done = tasks_.emplace_back(std::move(task)).get_future();
    // Waking a thread is slow, so of many tasks in a row only the first does it here. serve() does the rest.
    if (tasks_.size() == 1) wake_.notify_one();
    return done;
}

void Worker::serve() {
    for (;;) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return ending_ || !tasks_.empty(); });
        if (ending_) return;
        std::packaged_task<void()> task = std::move(tasks_.front());
        tasks_.pop_front();
        const size_t helpers = std::min<size_t>(tasks_.size(), 2);
        lock.unlock();
        for (size_t i = 0; i < helpers; ++i) wake_.notify_one();
        task();
    }
}

}  // namespace knn
