#include "backends/cuda/runtime.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace knn::cuda {

std::string_view remedy_for(cudaError_t status) {
    if (status == cudaErrorMemoryAllocation)
        return "Pass a smaller --device-memory, or free the GPU of other programs.";
    if (status == cudaErrorInitializationError) {
        return "If this process was forked from one that had used CUDA, start it afresh instead. Otherwise "
               "check the GPU with nvidia-smi.";
    }
    return "Check the GPU with nvidia-smi, or use another with --device or --backend cpu.";
}

void check(cudaError_t status, std::string_view doing) {
    if (status == cudaSuccess) return;
    cudaGetLastError();  // so that the next check does not report it again
    int device = 0;
    cudaGetDevice(&device);
    throw Error(fmt::format("CUDA device {} failed while {}: {}. {}", device, doing,
                            cudaGetErrorString(status), remedy_for(status)));
}

Stream make_stream() {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
    return Stream(stream);
}

Event make_event(unsigned flags) {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "making an event");
    return Event(event);
}

void copy(void* to, const void* from, int64_t bytes, cudaStream_t stream) {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream), "copying");
}

void* DeviceMemory::allocate_bytes(int64_t bytes) {
    if (bytes < mebibyte) return measuring_ ? nullptr : allocate_alone(bytes);
    const int64_t offset = std::exchange(block_bytes_, block_bytes_ + round_up(bytes, kibibyte));
    return measuring_ ? nullptr : block_ + offset;
}

void* DeviceMemory::allocate_alone(int64_t bytes) {
    if (bytes == 0) return nullptr;
    void* array = nullptr;
    check(cudaMalloc(&array, bytes), "allocating memory");
    return allocations_.emplace_back(array).get();
}

}  // namespace knn::cuda
