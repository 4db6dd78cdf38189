#include "backend/cuda/uploader.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace knn::cuda {

Uploader::Uploader(int device, cudaStream_t stream, ChunkRun& run, Ring ring)
    : thread_([this, device, stream, &run, ring] {
          try {
              upload(device, stream, run, ring);
          } catch (...) {
              const std::scoped_lock lock(mutex_);
              failure_ = std::current_exception();
              changed_.notify_all();
          }
      }) {}

Uploader::~Uploader() {
    {
        const std::scoped_lock lock(mutex_);
        cancelled_ = true;
    }
    changed_.notify_all();
    thread_.join();
}

int64_t Uploader::wait_for(int64_t rows) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return arrived_ >= rows || failure_; });
    if (failure_) std::rethrow_exception(failure_);
    return arrived_;
}

void Uploader::release(int64_t rows) {
    const std::scoped_lock lock(mutex_);
    released_ = rows;
    changed_.notify_all();
}

void Uploader::upload(int device, cudaStream_t stream, ChunkRun& run, Ring ring) {
    check(cudaSetDevice(device), "starting");
    // Sleeping through a copy leaves the core to the readers.
    const Event copied = make_event(cudaEventBlockingSync | cudaEventDisableTiming);
    RowsView left;
    for (int64_t sent = 0; sent < run.rows().size();) {
        if (left.rows == 0) {
            const std::optional<Chunk> chunk = run.next();
            if (!chunk)
                throw Error("the training rows ended early. Check that no input changes during the search.");
            left = chunk->rows;
        }
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return cancelled_ || sent < released_ + ring.rows; });
        if (cancelled_) return;
        const int64_t rows =
            std::min({left.rows, released_ + ring.rows - sent, ring.rows - sent % ring.rows});
        lock.unlock();

        copy(ring.data + sent % ring.rows * left.row_bytes(), left.data, rows * left.row_bytes(), stream);
        check(cudaEventRecord(copied.get(), stream), "uploading rows");
        check(cudaEventSynchronize(copied.get()), "uploading rows");
        left = left.slice({rows, left.rows});
        sent += rows;

        lock.lock();
        arrived_ = sent;
        changed_.notify_all();
    }
}

}  // namespace knn::cuda
