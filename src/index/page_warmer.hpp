#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>

#include "core/units.hpp"

namespace knn {

/// Writes to each page of a fresh array while a device works, so that mapping them does not hold up the
/// answers.
class PageWarmer {
public:
    explicit PageWarmer(std::span<std::byte> array) : array_(array) {
        if (std::ssize(array) >= 16 * mebibyte)
            thread_ = std::jthread([this](const std::stop_token& stop) { warm(stop); });
    }

    /// Before anything else writes to the first so many bytes. On any thread.
    void leave(int64_t bytes) {
        if (bytes <= left_) return;
        ++leaving_;
        const std::scoped_lock lock(mutex_);
        left_ = std::max(left_.load(), bytes);
        --leaving_;
    }

private:
    void warm(const std::stop_token& stop) {
        std::unique_lock lock(mutex_);
        // At first the search starts threads and reads rows, which faults would hold up.
        std::condition_variable_any().wait_for(lock, stop, std::chrono::milliseconds(25),
                                               [] { return false; });
        for (int64_t at = left_; at < std::ssize(array_) && !stop.stop_requested();
             at = std::max(at + 4096, left_.load())) {
            array_[at] = {};
            if (leaving_ == 0) continue;
            lock.unlock();
            std::this_thread::yield();
            lock.lock();
        }
    }

    std::span<std::byte> array_;
    std::mutex mutex_;
    std::atomic<int64_t> left_ = 0;
    /// Threads that wait for the mutex.
    std::atomic<int> leaving_ = 0;
    std::jthread thread_;
};

}  // namespace knn
