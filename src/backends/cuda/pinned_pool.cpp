#include "backends/cuda/pinned_pool.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "backends/cuda/runtime.hpp"

namespace knn::cuda {

HostBuffer PinnedPool::allocate(int64_t bytes) {
    HostBuffer buffer;
    {
        const std::scoped_lock lock(mutex_);
        if (auto spare = spare_.extract(bytes)) {
            buffer = std::move(spare.mapped());
        } else {
            spare_.clear();  // or the pool would add to the memory that the plan counted
        }
    }
    if (!buffer) buffer = map_and_lock(std::max<int64_t>(bytes, 1));
    auto keep = [this, bytes, unmap = buffer.get_deleter()](std::byte* data) {
        const std::scoped_lock lock(mutex_);
        spare_.emplace(bytes, HostBuffer(data, unmap));
    };
    return {buffer.release(), std::move(keep)};
}

HostBuffer PinnedPool::map_and_lock(int64_t bytes) const {
    check(cudaSetDevice(device_), "starting");
    void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    // Locking costs by the page, and holds a lock that launches need. So use huge pages, and fault them
    // first.
    madvise(data, bytes, MADV_HUGEPAGE);
    for (int64_t byte = 0; byte < bytes; byte += 4096) static_cast<volatile char*>(data)[byte] = 0;
    const bool locked = cudaHostRegister(data, bytes, cudaHostRegisterDefault) == cudaSuccess;
    cudaGetLastError();
    return {static_cast<std::byte*>(data), [bytes, locked, device = device_](std::byte* start) {
                // On a new thread it would first make a context on device 0.
                if (locked) cudaSetDevice(device);
                if (locked) cudaHostUnregister(start);
                munmap(start, bytes);
            }};
}

}  // namespace knn::cuda
