#include "backends/cuda/gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/error.hpp"

namespace knn::cuda {
namespace {

int attribute(cudaDeviceAttr which, int device) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device), "starting");
    return value;
}

Throughput estimate_throughput(int device, int capability) {
    const double cycles = Throughput::seconds * 1e3 * attribute(cudaDevAttrClockRate, device) *
                          attribute(cudaDevAttrMultiProcessorCount, device);
    // Columns of a pair that one multiprocessor gets through in a cycle. Some Turing chips have no tensor
    // cores and emulate them, and only data-centre chips have quick float64.
    const double float64_slowness = attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio, device);
    const double float64 = 24 / std::max(float64_slowness, 2.0);
    double tensor_cores = capability < 80 ? 64 : 192;
    if (float64_slowness <= 2 && capability >= 80) tensor_cores = capability >= 90 ? 1024 : 512;
    return {cycles * tensor_cores, cycles * 24, cycles * float64, cycles * std::min(0.5, float64 / 8)};
}

}  // namespace

Gpu::Gpu(int index, std::optional<CudaRing> ring) : index_(index) {
    select();
    const int capability = attribute(cudaDevAttrComputeCapabilityMajor, index) * 10 +
                           attribute(cudaDevAttrComputeCapabilityMinor, index);
    int architecture = 0;
    const cudaError_t status = query_running_architecture(architecture);
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion ||
        status == cudaErrorInvalidDeviceFunction) {
        cudaGetLastError();
        throw Error(
            fmt::format("this build has no code for CUDA device {0}, which is sm_{1}. "
                        "Build with -DCMAKE_CUDA_ARCHITECTURES={1}.",
                        index, capability));
    }
    check(status, "loading the kernels");
    if (architecture >= 750) best_kernel_ = CudaKernel::mma;
    if (capability == 90) best_kernel_ = CudaKernel::wgmma;

    stream_ = make_stream();
    copy_stream_ = make_stream();
    handover_ = make_event(cudaEventDisableTiming);
    launch_ = {stream_.get(), attribute(cudaDevAttrMultiProcessorCount, index),
               attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index)};
    if (ring) launch_.most_mma_stages = ring == CudaRing::one_stage ? 1 : 2;
    throughput_ = estimate_throughput(index, capability);
}

void Gpu::mark() {
    if (marks_used_ == marks_.size()) marks_.push_back(make_event(cudaEventDefault));
    check(cudaEventRecord(marks_[marks_used_++].get(), stream()), "searching");
}

void Gpu::synchronize() {
    const size_t used = std::exchange(marks_used_, 0);
    downloads_used_ = 0;
    check(cudaStreamSynchronize(stream()), "searching");
    if (!is_brief_) check(cudaStreamSynchronize(copy_stream_.get()), "downloading");
    for (size_t i = 0; i + 1 < used; i += 2) {
        float milliseconds = 0;
        check(cudaEventElapsedTime(&milliseconds, marks_[i].get(), marks_[i + 1].get()), "searching");
        longest_milliseconds_ = std::max(longest_milliseconds_, milliseconds);
    }
}

void Gpu::upload(void* to, const void* from, int64_t bytes) {
    if (is_brief_) return copy(to, from, bytes, stream());
    copy(to, from, bytes, copy_stream_.get());
    check(cudaEventRecord(handover_.get(), copy_stream_.get()), "uploading");
    check(cudaStreamWaitEvent(stream(), handover_.get()), "uploading");
}

void Gpu::download(void* to, const void* from, int64_t bytes) {
    if (is_brief_) return copy(to, from, bytes, stream());
    check(cudaEventRecord(handover_.get(), stream()), "downloading");
    check(cudaStreamWaitEvent(copy_stream_.get(), handover_.get()), "downloading");
    copy(to, from, bytes, copy_stream_.get());
    if (downloads_used_ == downloads_.size()) downloads_.push_back(make_event(cudaEventDisableTiming));
    check(cudaEventRecord(downloads_[downloads_used_++].get(), copy_stream_.get()), "downloading");
}

void Gpu::await_download(int number) {
    check(cudaEventSynchronize(downloads_.at(number).get()), "downloading");
}

void Gpu::quiesce() noexcept {
    cudaSetDevice(index_);
    cudaStreamSynchronize(stream());
    cudaStreamSynchronize(copy_stream_.get());
    marks_used_ = downloads_used_ = 0;
}

double Gpu::take_longest_launch_seconds() {
    return std::exchange(longest_milliseconds_, 0) / 1e3;
}

}  // namespace knn::cuda
