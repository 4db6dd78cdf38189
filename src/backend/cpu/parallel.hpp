#pragma once

#include <omp.h>

#include <cstdint>
#include <exception>

namespace knn::cpu {

/// Calls body(task, thread) for each task. Thread 0 is the caller. If tasks throw, the others still run,
/// and the exception of the lowest one comes out.
template <typename Body>
void parallel_for(int threads, int64_t tasks, const Body& body) {
    std::exception_ptr failure;
    int64_t failed_task = tasks;
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1 && tasks > 1)
    for (int64_t task = 0; task < tasks; ++task) {
        try {
            body(task, omp_get_thread_num());
        } catch (...) {
#pragma omp critical(knn_cpu_failure)
            if (task < failed_task) {
                failed_task = task;
                failure = std::current_exception();
            }
        }
    }
    if (failure) std::rethrow_exception(failure);
}

}  // namespace knn::cpu
