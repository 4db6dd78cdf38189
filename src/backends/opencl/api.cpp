#include "backends/opencl/api.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "core/error.hpp"

namespace knn::opencl {
namespace {

template <typename Function>
void find(void* library, const char* name, Function& function) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr)
        throw Error(fmt::format("libOpenCL.so.1 lacks {}. Install a loader for OpenCL 1.2 or later.", name));
}

Api open_loader() {
    void* library = dlopen("libOpenCL.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
        throw Error(
            fmt::format("the OpenCL loader does not load ({}). Install it (ocl-icd-libopencl1 on Debian), or "
                        "load the module of the GPU's toolkit.",
                        dlerror()));
    }
    Api api;
#define KNN_FIND(name) find(library, "cl" #name, api.name);
    KNN_OPENCL_FUNCTIONS(KNN_FIND)
#undef KNN_FIND
    Dl_info info{};
    if (dladdr(reinterpret_cast<void*>(api.GetPlatformIDs), &info) != 0) api.path = info.dli_fname;
    return api;
}

const char* explain(cl_int status) {
    constexpr cl_int nvidia_fault = -9999;
    switch (status) {
        case CL_MEM_OBJECT_ALLOCATION_FAILURE:
        case CL_INVALID_BUFFER_SIZE:
            return "it is out of memory. Pass a smaller --device-memory, or free the device of other "
                   "programs.";
        case CL_OUT_OF_HOST_MEMORY:
            return "its driver is out of host memory. Pass a smaller --memory, or ask for more.";
        case CL_INVALID_COMMAND_QUEUE:
        case CL_OUT_OF_RESOURCES:
        case CL_DEVICE_NOT_AVAILABLE:
        case CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST:
        case nvidia_fault:
            return "the device was lost. The likely cause is a display's watchdog, which resets a GPU that "
                   "stays busy. "
                   "Use a GPU that drives no display, or stop other programs on this one, and run again with "
                   "--resume.";
        default:
            return "check its driver with clinfo, or use another device with --device or --backend cpu.";
    }
}

}  // namespace

const Api& cl() {
    static const Api api = open_loader();
    return api;
}

void check(cl_int status, std::string_view doing) {
    if (status == CL_SUCCESS) return;
    throw Error(
        fmt::format("the OpenCL device failed while {}, with error {}: {}", doing, status, explain(status)));
}

SignalKeeper::SignalKeeper() {
    for (int number = 1; number < std::ssize(actions_); ++number)
        sigaction(number, nullptr, &actions_.at(number));
}

SignalKeeper::~SignalKeeper() {
    for (int number = 1; number < std::ssize(actions_); ++number) {
        struct sigaction now {};
        sigaction(number, nullptr, &now);
        // Setting one again would discard a signal that is pending.
        if (now.sa_handler != actions_.at(number).sa_handler)
            sigaction(number, &actions_.at(number), nullptr);
    }
}

std::vector<cl_device_id> all_devices() {
    const SignalKeeper keeper;
    cl_uint count = 0;
    if (cl().GetPlatformIDs(0, nullptr, &count) != CL_SUCCESS || count == 0) return {};
    std::vector<cl_platform_id> platforms(count);
    check(cl().GetPlatformIDs(count, platforms.data(), nullptr), "starting");
    std::vector<cl_device_id> devices;
    for (cl_platform_id platform : platforms) {
        if (cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 0, nullptr, &count) != CL_SUCCESS || count == 0)
            continue;
        devices.resize(devices.size() + count);
        check(
            cl().GetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, count, &devices[devices.size() - count], nullptr),
            "starting");
    }
    std::stable_partition(devices.begin(), devices.end(), [](cl_device_id device) {
        return (device_info<cl_device_type>(device, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    });
    return devices;
}

}  // namespace knn::opencl
