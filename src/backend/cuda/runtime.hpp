#pragma once

// Owners of the CUDA runtime's handles. Failures become Error.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

namespace knn::cuda {

/// `doing` completes "... failed while": "copying rows".
void check(cudaError_t status, std::string_view doing);

template <auto destroy>
struct Destroyer {
    template <typename Handle>
    void operator()(Handle handle) const {
        destroy(handle);
    }
};

using Stream = std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroyer<cudaStreamDestroy>>;
using Event = std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroyer<cudaEventDestroy>>;

Stream make_stream();
Event make_event(unsigned flags);

/// Enqueues a copy in either direction.
void copy(void* to, const void* from, int64_t bytes, cudaStream_t stream);

/// Device arrays that are freed together.
class DeviceMemory {
public:
    template <typename T>
    T* allocate(int64_t count) {
        return static_cast<T*>(allocate_bytes(count * static_cast<int64_t>(sizeof(T))));
    }

private:
    void* allocate_bytes(int64_t bytes);

    std::vector<std::unique_ptr<void, Destroyer<cudaFree>>> arrays_;
};

}  // namespace knn::cuda
