#pragma once

// OpenCL 1.2, through an ICD loader that is opened at run time.

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

#include <array>
#include <csignal>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// clang-format off
#define KNN_OPENCL_FUNCTIONS(EACH)                                                                        \
    EACH(BuildProgram) EACH(CreateBuffer) EACH(CreateCommandQueue) EACH(CreateContext) EACH(CreateKernel) \
    EACH(CreateProgramWithSource) EACH(EnqueueCopyBuffer) EACH(EnqueueNDRangeKernel)                      \
    EACH(EnqueueReadBuffer) EACH(EnqueueWriteBuffer) EACH(Finish) EACH(Flush) EACH(GetDeviceIDs)          \
    EACH(GetDeviceInfo) EACH(GetEventProfilingInfo) EACH(GetKernelWorkGroupInfo) EACH(GetPlatformIDs)     \
    EACH(GetPlatformInfo) EACH(GetProgramBuildInfo) EACH(ReleaseCommandQueue) EACH(ReleaseContext)        \
    EACH(ReleaseEvent) EACH(ReleaseKernel) EACH(ReleaseMemObject) EACH(ReleaseProgram) EACH(SetKernelArg) \
    EACH(WaitForEvents) EACH(EnqueueFillBuffer)
// clang-format on

namespace knn::opencl {

struct Api {
    /// The loader's file.
    std::string path;
#define KNN_DECLARE(name) decltype(&cl##name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
    KNN_OPENCL_FUNCTIONS(KNN_DECLARE)
#undef KNN_DECLARE
};

/// Throws Error if the node has no loader.
const Api& cl();

/// `doing` completes "... failed while": "copying rows".
void check(cl_int status, std::string_view doing);

template <auto release>
struct Releaser {
    template <typename Handle>
    void operator()(Handle handle) const {
        (cl().*release)(handle);
    }
};

template <typename Handle, auto release>
using Owner = std::unique_ptr<std::remove_pointer_t<Handle>, Releaser<release>>;

using Context = Owner<cl_context, &Api::ReleaseContext>;
using Queue = Owner<cl_command_queue, &Api::ReleaseCommandQueue>;
using Program = Owner<cl_program, &Api::ReleaseProgram>;
using KernelHandle = Owner<cl_kernel, &Api::ReleaseKernel>;
using Memory = Owner<cl_mem, &Api::ReleaseMemObject>;
using Event = Owner<cl_event, &Api::ReleaseEvent>;

/// Zero if the device does not say.
template <typename Value>
Value device_info(cl_device_id device, cl_device_info name) {
    Value value{};
    // NOLINTNEXTLINE(bugprone-sizeof-expression): some values are handles
    const cl_int status = cl().GetDeviceInfo(device, name, sizeof(Value), &value, nullptr);
    return status == CL_SUCCESS ? value : Value{};
}

/// Calls one of OpenCL's functions that return text. Empty if that fails.
template <typename Get, typename... Arguments>
std::string text_info(Get get, Arguments... arguments) {
    size_t size = 0;
    if (get(arguments..., 0, nullptr, &size) != CL_SUCCESS) return {};
    std::vector<char> text(size + 1);
    return get(arguments..., size, text.data(), nullptr) == CL_SUCCESS ? text.data() : "";
}

/// The devices of all platforms, GPUs first.
std::vector<cl_device_id> all_devices();

/// Puts back, when it ends, the signal handlers that a driver's compiler has replaced meanwhile.
class SignalKeeper {
public:
    SignalKeeper();
    ~SignalKeeper();
    SignalKeeper(const SignalKeeper&) = delete;
    SignalKeeper& operator=(const SignalKeeper&) = delete;

private:
    std::array<struct sigaction, 32> actions_{};
};

}  // namespace knn::opencl
