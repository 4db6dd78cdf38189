#include "search/worker.hpp"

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
    wake_.notify_one();
    return done;
}

void Worker::serve() {
    for (;;) {
        std::unique_lock lock(mutex_);
        wake_.wait(lock, [&] { return ending_ || !tasks_.empty(); });
        if (ending_) return;
        std::packaged_task<void()> task = std::move(tasks_.front());
        tasks_.pop_front();
        lock.unlock();
        task();
    }
}

}  // namespace knn
