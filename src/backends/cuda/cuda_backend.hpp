#pragma once

// The CUDA back end's face. It exists in every build: without CUDA, the survey finds nothing and says why.

#include <memory>
#include <optional>
#include <string>

#include "scan/backend.hpp"
#include "scan/survey.hpp"

namespace knn {

/// Never throws, and makes no context on any device.
Survey survey_cuda();

/// The toolkit's version and the architectures compiled in. Empty in a build without CUDA.
std::string cuda_build_description();

/// Makes this process's context on the device, then asks what is left. Throws Error.
int64_t cuda_free_bytes(int device_index);

/// Its buffers may outlive it. Throws Error.
std::unique_ptr<DeviceArrays> make_cuda_arrays(int device_index);

/// Gives the calling thread its CUDA device back when it ends, so that a library call leaves its caller's
/// alone.
class CudaContextKeeper {
public:
    explicit CudaContextKeeper(bool is_needed);
    ~CudaContextKeeper();
    CudaContextKeeper(const CudaContextKeeper&) = delete;
    CudaContextKeeper& operator=(const CudaContextKeeper&) = delete;

private:
    bool is_needed_;
    void* context_ = nullptr;
};

enum class CudaKernel {
    wgmma,    ///< tensor cores, on Hopper
    mma,      ///< tensor cores, from Turing on
    float32,  ///< no tensor cores
    exact,    ///< no filter
};

enum class CudaOperand { float16, int8 };

/// The most stages in the ring of the mma kernel.
enum class CudaRing { one_stage, two_stages };

/// Forces choices that affect only the speed. A metric that the kernel cannot serve uses the next one down.
struct CudaOptions {
    std::optional<CudaKernel> kernel;
    std::optional<CudaOperand> operand;
    /// Whether device::Shortcuts are taken at any size, or never.
    std::optional<bool> shortcuts;
    std::optional<CudaRing> ring;
};

/// Reads KNN_CUDA_KERNEL and KNN_CUDA_OPERAND, whose values are the names above, KNN_SHORTCUTS, and
/// KNN_CUDA_RING, which is 1 or 2. Throws InputError.
CudaOptions cuda_options_from_environment();

/// Tests the tensor cores' error model on the device. Throws Error if it cannot run what is asked.
std::unique_ptr<Backend> make_cuda_backend(int device_index, CudaOptions options);

}  // namespace knn
