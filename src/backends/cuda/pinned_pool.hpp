#pragma once

#include <map>
#include <mutex>

#include "scan/backend.hpp"

namespace knn::cuda {

/// Page-locked host memory. Locking is slow, so freed buffers wait here for a search that asks for the same
/// sizes again. Thread-safe.
class PinnedPool {
public:
    explicit PinnedPool(int device) : device_(device) {}

    /// Gives ordinary memory where the system refuses to lock more.
    HostBuffer allocate(int64_t bytes);

private:
    [[nodiscard]] HostBuffer map_and_lock(int64_t bytes) const;

    int device_;
    std::mutex mutex_;
    std::multimap<int64_t, HostBuffer> spare_;
};

}  // namespace knn::cuda
