#include "scan/filter/uploader.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace knn::device {

Uploader::Uploader(Device& device, ChunkRun& run, int64_t rows, RowRange ring) {
    if (run.is_at_hand() && rows <= ring.size()) {
        upload(device, run, rows, ring);
        return;
    }
    thread_ = std::thread([this, &device, &run, rows, ring] {
        try {
            upload(device, run, rows, ring);
        } catch (...) {
            const std::scoped_lock lock(mutex_);
            failure_ = std::current_exception();
            changed_.notify_all();
        }
    });
}

Uploader::~Uploader() {
    {
        const std::scoped_lock lock(mutex_);
        cancelled_ = true;
    }
    changed_.notify_all();
    if (thread_.joinable()) thread_.join();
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

void Uploader::upload(Device& device, ChunkRun& run, int64_t total, RowRange ring) {
    RowsView left;
    for (int64_t sent = 0; sent < total;) {
        if (left.rows == 0) {
            const std::optional<Chunk> chunk = run.next();
            if (!chunk)
                throw Error("the training rows ended early. Check that no input changes during the search.");
            left = chunk->rows;
        }
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return cancelled_ || sent < released_ + ring.size(); });
        if (cancelled_) return;
        const int64_t rows =
            std::min({left.rows, released_ + ring.size() - sent, ring.size() - sent % ring.size()});
        lock.unlock();

        device.upload_train(ring.begin + sent % ring.size(), left.slice({0, rows}));
        left = left.slice({rows, left.rows});
        sent += rows;

        lock.lock();
        arrived_ = sent;
        changed_.notify_all();
    }
}

}  // namespace knn::device
