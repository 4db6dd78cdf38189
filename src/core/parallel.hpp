#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>

#include "core/rows.hpp"
#include "core/units.hpp"

namespace knn {

/// Calls body(task, thread) for each task. Thread 0 is the caller. Once a task has thrown, higher ones are
/// not started, and the exception of the lowest one comes out.
template <typename Body>
void parallel_for(int threads, int64_t tasks, const Body& body) {
    std::exception_ptr failure;
    std::atomic<int64_t> failed_task = tasks;
    // The team keeps its size even for few tasks: OpenMP would end the spare threads, and start them again.
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1 && tasks > 1)
    for (int64_t task = 0; task < tasks; ++task) {
        try {
            if (task < failed_task) body(task, omp_get_thread_num());
        } catch (...) {
#pragma omp critical(knn_parallel_failure)
            if (task < failed_task) {
                failed_task = task;
                failure = std::current_exception();
            }
        }
    }
    if (failure) std::rethrow_exception(failure);
}

/// Calls body(range) for consecutive ranges of `size` items that make up [0, count), as parallel_for() does.
template <typename Body>
void parallel_ranges(int threads, int64_t count, int64_t size, const Body& body) {
    parallel_for(threads, divide_up(count, size), [&](int64_t task, int /*thread*/) {
        body(RowRange{task * size, std::min(task * size + size, count)});
    });
}

}  // namespace knn
