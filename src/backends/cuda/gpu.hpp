#pragma once

#include <vector>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/runtime.hpp"
#include "kernels/cuda/kernels.hpp"

namespace knn::cuda {

/// The pairs or rows, times columns, that take `seconds`, by a cautious estimate from the GPU's size and
/// clock.
struct Throughput {
    static constexpr double seconds = 0.025;

    double tensor_cores;
    double float32;
    double float64;
    /// For kernels that read a row for each use of it.
    double memory;
};

/// A device, and the streams for its kernels and the copies beside them.
class Gpu {
public:
    explicit Gpu(int index, std::optional<CudaRing> ring = {});

    /// Makes it the calling thread's device.
    void select() const { check(cudaSetDevice(index_), "starting"); }

    [[nodiscard]] int index() const { return index_; }
    [[nodiscard]] Launch launch() const { return launch_; }
    [[nodiscard]] cudaStream_t stream() const { return launch_.stream; }
    [[nodiscard]] const Throughput& throughput() const { return throughput_; }
    /// The best kernel that this device can run. It can also run all that follow it in the enumeration.
    [[nodiscard]] CudaKernel best_kernel() const { return best_kernel_; }

    /// Calls `enqueue` with launch() and the arguments, checks for errors, and times what it enqueued.
    template <typename Enqueue, typename... Arguments>
    void run(Enqueue enqueue, const Arguments&... arguments) {
        if (marks_used_ >= max_marks) synchronize();
        if (!is_brief_) mark();
        enqueue(launch_, arguments...);
        if (!is_brief_) mark();
        check(cudaGetLastError(), "launching a kernel");
    }

    /// For work of some microseconds, which timing its launches or handing over between streams would slow
    /// down.
    void set_brief(bool is_brief) { is_brief_ = is_brief; }

    /// Waits for kernels and copies.
    void synchronize();

    /// Copies to the device beside what is enqueued, and before what is enqueued later.
    void upload(void* to, const void* from, int64_t bytes);

    /// Copies to the host once all that is enqueued has run, without holding up what is enqueued later.
    void download(void* to, const void* from, int64_t bytes);
    /// They are counted from 0 since the last synchronize(). Not if it is brief.
    void await_download(int number);

    /// After a failure, or before freeing: waits until nothing uses the caller's memory any more. It selects
    /// the device first, since a thread that has none would make a context on device 0.
    void quiesce() noexcept;

    /// The longest run() that finished since the last call.
    double take_longest_launch_seconds();

private:
    static constexpr size_t max_marks = 512;

    void mark();

    int index_;
    Stream stream_;
    Stream copy_stream_;
    Event handover_;
    Launch launch_;
    Throughput throughput_{};
    CudaKernel best_kernel_ = CudaKernel::float32;
    std::vector<Event> marks_;  ///< in pairs, around each run() since the last synchronize()
    size_t marks_used_ = 0;
    std::vector<Event> downloads_;
    size_t downloads_used_ = 0;
    bool is_brief_ = false;
    float longest_milliseconds_ = 0;
};

}  // namespace knn::cuda
