#include <dlfcn.h>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/runtime.hpp"
#include "kernels/cuda/kernels.hpp"

namespace knn {
namespace cuda {
namespace {

class CudaArrays final : public DeviceArrays {
public:
    explicit CudaArrays(int index) : index_(index) {}

    [[nodiscard]] int device() const override { return index_; }

    [[nodiscard]] Buffer allocate(int64_t bytes) const override {
        select();
        void* data = nullptr;
        check(cudaMalloc(&data, bytes), "allocating memory");
        return {static_cast<std::byte*>(data), [index = index_](std::byte* array) {
                    cudaSetDevice(index);
                    cudaFree(array);
                }};
    }

    void copy(void* to, const void* from, int64_t bytes) const override {
        run([&](cudaStream_t stream) { cuda::copy(to, from, bytes, stream); });
    }

    void wait_for(void* stream) const override {
        select();
        check(cudaStreamSynchronize(static_cast<cudaStream_t>(stream)), "waiting for the caller's stream");
    }

    void gather(StridedRows rows, ElementType target, std::byte* out) const override {
        run([&](cudaStream_t stream) { gather_strided(stream, rows, target, out); });
    }

    void split(Metric metric, std::span<const Neighbor> lists, double* distances,
               int64_t* rows) const override {
        run([&](cudaStream_t stream) {
            split_entries(stream, metric, lists.data(), std::ssize(lists), distances, rows);
        });
    }

private:
    void select() const { check(cudaSetDevice(index_), "starting"); }

    void run(const auto& enqueue) const {
        select();
        enqueue(cudaStreamPerThread);
        check(cudaGetLastError(), "launching a kernel");
        check(cudaStreamSynchronize(cudaStreamPerThread), "copying");
    }

    int index_;
};

/// The runtime has no call that tells "no context" from "device 0", and setting that would make a context
/// there.
struct ContextCalls {
    using Get = int (*)(void**);
    using Set = int (*)(void*);

    void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
    Get get = driver == nullptr ? nullptr : reinterpret_cast<Get>(::dlsym(driver, "cuCtxGetCurrent"));
    Set set = driver == nullptr ? nullptr : reinterpret_cast<Set>(::dlsym(driver, "cuCtxSetCurrent"));
};

const ContextCalls& context_calls() {
    static const ContextCalls calls;
    return calls;
}

}  // namespace

}  // namespace cuda

std::unique_ptr<DeviceArrays> make_cuda_arrays(int device_index) {
    return std::make_unique<cuda::CudaArrays>(device_index);
}

CudaContextKeeper::CudaContextKeeper(bool is_needed)
    : is_needed_(is_needed && cuda::context_calls().get != nullptr) {
    // It fails, and leaves the null, where CUDA has not been started.
    if (is_needed_) cuda::context_calls().get(&context_);
}

CudaContextKeeper::~CudaContextKeeper() {
    if (is_needed_) cuda::context_calls().set(context_);
}

}  // namespace knn
