#pragma once

#include <condition_variable>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "core/units.hpp"

namespace knn {

/// Writes to each page of some fresh arrays while a device works, so that mapping them does not hold up the
/// answers.
class PageWarmer {
public:
    PageWarmer(std::initializer_list<std::span<std::byte>> arrays) {
        for (const std::span<std::byte> array : arrays) {
            if (std::ssize(array) < 16 * mebibyte) continue;
            threads_.emplace_back([array](const std::stop_token& stop) {
                // At first the search starts threads and reads rows, which faults would hold up.
                std::mutex mutex;
                std::unique_lock lock(mutex);
                std::condition_variable_any().wait_for(lock, stop, std::chrono::milliseconds(25),
                                                       [] { return false; });
                for (size_t at = 0; at < array.size() && !stop.stop_requested(); at += 4096) array[at] = {};
            });
        }
    }

    /// Before anything else writes to them. On any thread.
    void stop() {
        std::call_once(stopped_, [&] { threads_.clear(); });
    }

private:
    std::vector<std::jthread> threads_;
    std::once_flag stopped_;
};

}  // namespace knn
