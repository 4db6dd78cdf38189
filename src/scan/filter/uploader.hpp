#pragma once

#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>

#include "scan/filter/device.hpp"

namespace knn::device {

/// Copies a run into a ring of slots on a thread of its own, so that uploads never wait for a kernel or its
/// launcher. The `rows` that the run has left are counted from 0, and row i goes to slot ring.begin + i %
/// ring.size().
class Uploader {
public:
    Uploader(Device& device, ChunkRun& run, int64_t rows, RowRange ring);
    ~Uploader();
    Uploader(const Uploader&) = delete;
    Uploader& operator=(const Uploader&) = delete;

    /// Waits until at least `rows` have arrived, and returns how many have. Throws what reading threw.
    int64_t wait_for(int64_t rows);

    /// Lets the first `rows` be overwritten.
    void release(int64_t rows);

private:
    void upload(Device& device, ChunkRun& run, int64_t total, RowRange ring);

    std::mutex mutex_;
    std::condition_variable changed_;
    int64_t arrived_ = 0;
    int64_t released_ = 0;
    bool cancelled_ = false;
    std::exception_ptr failure_;
    std::thread thread_;
};

}  // namespace knn::device
