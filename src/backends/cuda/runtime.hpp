#pragma once

// Owners of the CUDA runtime's handles. Failures become Error.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/units.hpp"

namespace knn::cuda {

/// What a user can do about it.
std::string_view remedy_for(cudaError_t status);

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

/// Device arrays that are freed together. The driver rounds each large allocation up, so large arrays share
/// one block. Small ones stand alone, where a memory checker sees their bounds.
class DeviceMemory {
public:
    /// For two of them. It allows for the rounding of their blocks, and of the pages that small arrays share.
    static constexpr int64_t overhead_bytes = 10 * mebibyte;

    /// Calls `allocate_all` twice: to learn the sizes, while allocate() returns null, and then for the
    /// arrays.
    template <typename AllocateAll>
    void lay_out(AllocateAll allocate_all) {
        allocate_all();
        block_ = static_cast<std::byte*>(allocate_alone(std::exchange(block_bytes_, 0)));
        measuring_ = false;
        allocate_all();
    }

    template <typename T>
    T* allocate(int64_t count) {
        return static_cast<T*>(allocate_bytes(count * static_cast<int64_t>(sizeof(T))));
    }

private:
    void* allocate_bytes(int64_t bytes);
    void* allocate_alone(int64_t bytes);

    std::vector<std::unique_ptr<void, Destroyer<cudaFree>>> allocations_;
    std::byte* block_ = nullptr;
    int64_t block_bytes_ = 0;
    bool measuring_ = true;
};

}  // namespace knn::cuda
