// Finds the OpenCL devices, and explains why there are none.

#include <fmt/format.h>

#include <array>

#include "backends/opencl/api.hpp"
#include "backends/opencl/diagnosis.hpp"
#include "backends/opencl/opencl_backend.hpp"
#include "scan/uuid.hpp"

namespace knn {
namespace {

using namespace opencl;

/// From cl_khr_device_uuid, which older headers lack.
constexpr cl_device_info device_uuid = 0x106A;

std::string obstacle_of(cl_device_id id) {
    const std::string language = text_info(cl().GetDeviceInfo, id, CL_DEVICE_OPENCL_C_VERSION);
    if (language.starts_with("OpenCL C 1.0") || language.starts_with("OpenCL C 1.1")) {
        return fmt::format("it offers {}, and 1.2 is needed. Update its driver.", language);
    }
    if (device_info<cl_bool>(id, CL_DEVICE_AVAILABLE) == CL_FALSE)
        return "its driver says that it is not available. Check it with clinfo.";
    if (device_info<cl_bool>(id, CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE)
        return "its driver has no compiler. Install the full driver.";
    if (device_info<cl_bool>(id, CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE ||
        text_info(cl().GetDeviceInfo, id, CL_DEVICE_PROFILE) != "FULL_PROFILE") {
        return "it is an embedded or big-endian device, whose arithmetic the error bounds do not cover. Use "
               "another.";
    }
    return {};
}

DeviceInfo describe(cl_device_id id, int index) {
    const std::string platform = text_info(
        cl().GetPlatformInfo, device_info<cl_platform_id>(id, CL_DEVICE_PLATFORM), CL_PLATFORM_NAME);
    DeviceInfo device{index,
                      fmt::format("{} ({})", text_info(cl().GetDeviceInfo, id, CL_DEVICE_NAME), platform)};
    const auto uuid = device_info<std::array<char, 16>>(id, device_uuid);
    // Without a UUID, devices that look alike are taken to be one, which errs towards smaller budgets.
    device.uuid =
        uuid != std::array<char, 16>{} ? device::format_uuid(uuid) : fmt::format("OpenCL-{}", index);
    device.is_gpu = (device_info<cl_device_type>(id, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0;
    device.total_bytes = static_cast<int64_t>(device_info<cl_ulong>(id, CL_DEVICE_GLOBAL_MEM_SIZE));
    device.max_buffer_bytes = static_cast<int64_t>(device_info<cl_ulong>(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE));
    device.shares_host_memory = device_info<cl_bool>(id, CL_DEVICE_HOST_UNIFIED_MEMORY) != CL_FALSE;
    device.obstacle = obstacle_of(id);
    return device;
}

}  // namespace

Survey survey_opencl() {
    const opencl::SignalKeeper keeper;
    Survey survey;
    try {
        cl_uint platforms = 0;
        const cl_int status = cl().GetPlatformIDs(0, nullptr, &platforms);
        if (status != CL_SUCCESS || platforms == 0) {
            Diagnosis diagnosis = diagnose_loader(cl().path);
            return {{},
                    fmt::format("the loader finds no platform (error {}): {}", status, diagnosis.summary),
                    std::move(diagnosis.lines)};
        }
        for (cl_device_id id : all_devices())
            survey.devices.push_back(describe(id, static_cast<int>(survey.devices.size())));
        if (survey.devices.empty())
            survey.obstacle =
                "no driver shows a device to this process. Ask the scheduler for a GPU, as with "
                "--gpus-per-node=1.";
    } catch (const std::exception& error) {
        return {{}, error.what()};
    }
    return survey;
}

std::string opencl_build_description() {
    return "OpenCL 1.2";
}

}  // namespace knn
