#include "index/worker.hpp"

#include <algorithm>
#include <utility>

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

Worker& LazyWorker::get() {
    std::call_once(started_, [this] { worker_.emplace(threads_); });
    return *worker_;
}

void LazyWorker::share(RowRange whole, int64_t most_parts, const std::function<void(RowRange)>& body) {
    const int64_t parts = std::min(whole.size(), most_parts);
    Tasks tasks;
    for (int64_t i = 0; i < parts; ++i) tasks.start(get(), [&, i] { body(even_part(whole, parts, i)); });
    tasks.finish();
}

void Tasks::start(Worker& worker, std::function<void()> task) {
    // The room comes first: a task whose future could not be stored would not be waited for.
    std::future<void>& done = started_.emplace_back();
    done = worker.submit(std::move(task));
}

void Tasks::finish() {
    wait();
    for (std::future<void>& done : std::exchange(started_, {})) {
        if (done.valid()) done.get();
    }
}

void Tasks::wait() const {
    // The last tends to finish last, so this usually sleeps only once.
    std::for_each(started_.rbegin(), started_.rend(), [](const std::future<void>& done) {
        if (done.valid()) done.wait();
    });
}

}  // namespace knn
