#pragma once

#include <atomic>
#include <cstdint>
#include <exception>

namespace knn {

/// Calls body(i) for each i below `count`, on up to `threads` threads. After an exception it starts no
/// further call, and rethrows.
template <typename Body>
void parallel_for(int64_t count, int threads, const Body& body) {
    if (count <= 1 || threads <= 1) {
        for (int64_t i = 0; i < count; ++i) body(i);
        return;
    }
    std::atomic<bool> failed = false;
    std::exception_ptr failure;
    // The team keeps its size even for few calls: OpenMP would end the spare threads, and start them again.
#pragma omp parallel for num_threads(threads) schedule(dynamic)
    for (int64_t i = 0; i < count; ++i) {
        try {
            if (!failed) body(i);
        } catch (...) {
            if (!failed.exchange(true)) failure = std::current_exception();
        }
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace knn
