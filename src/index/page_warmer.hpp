#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <thread>
#include <vector>

#include "core/units.hpp"

namespace knn {

/// Writes to each page of a fresh array while a device works, so that mapping them does not hold up the
/// answers.
class PageWarmer {
public:
    PageWarmer(std::span<std::byte> array, int most_threads) : array_(array) {
        if (std::ssize(array) < 16 * mebibyte) return;
        const int64_t threads = std::min<int64_t>(divide_up(std::ssize(array), 128 * mebibyte), most_threads);
        for (int64_t i = 0; i < threads; ++i)
            threads_.emplace_back([this](const std::stop_token& stop) { warm(stop); });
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
    static constexpr int64_t piece_bytes = 4 * mebibyte;

    void warm(const std::stop_token& stop) {
        // At first the search starts threads and reads rows, which faults would hold up.
        std::shared_lock lock(mutex_);
        std::condition_variable_any().wait_for(lock, stop, std::chrono::milliseconds(25),
                                               [] { return false; });
        while (next_ < std::ssize(array_) && !stop.stop_requested()) {
            const int64_t begin = next_.fetch_add(piece_bytes);
            const int64_t end = std::min(begin + piece_bytes, std::ssize(array_));
            for (int64_t at = std::max(begin, left_.load()); at < end; at += 4096) array_[at] = {};
            lock.unlock();
            while (leaving_ > 0) std::this_thread::yield();
            lock.lock();
        }
    }

    std::span<std::byte> array_;
    std::shared_mutex mutex_;
    std::atomic<int64_t> next_ = 0;
    std::atomic<int64_t> left_ = 0;
    /// Threads that wait for the mutex, which would otherwise favour those that share it.
    std::atomic<int> leaving_ = 0;
    std::vector<std::jthread> threads_;
};

}  // namespace knn
