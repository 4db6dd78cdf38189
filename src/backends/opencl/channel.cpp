#include "backends/opencl/channel.hpp"

#include <fmt/format.h>

#include <utility>

#include "core/admission.hpp"
#include "core/error.hpp"
#include "core/metric.hpp"
#include "core/rows.hpp"

namespace knn::opencl {
namespace {

cl_device_id device_at(int index) {
    const std::vector<cl_device_id> devices = all_devices();
    if (index < 0 || index >= std::ssize(devices))
        throw Error(fmt::format("there is no OpenCL device {}. `knn_mpi devices` lists them.", index));
    return devices[index];
}

std::string enumerators() {
    std::string text;
    const auto define = [&](const char* name, auto value) { text += definition(name, value); };
    define("EUCLIDEAN", Metric::euclidean);
    define("SQEUCLIDEAN", Metric::sqeuclidean);
    define("COSINE", Metric::cosine);
    define("INNER_PRODUCT", Metric::inner_product);
    define("MANHATTAN", Metric::manhattan);
    define("CHEBYSHEV", Metric::chebyshev);
    define("HAMMING", Metric::hamming);
    define("ANY_GROUP", Grouping::any);
    define("SAME_GROUP", Grouping::same);
    define("UINT8", ElementType::uint8);
    define("INT8", ElementType::int8);
    define("UINT16", ElementType::uint16);
    define("FLOAT16", ElementType::float16);
    define("FLOAT32", ElementType::float32);
    define("FLOAT64", ElementType::float64);
    return text;
}

}  // namespace

Program build_program(cl_context context, cl_device_id device, const std::string& source,
                      const std::string& options) {
    const SignalKeeper keeper;
    const char* text = source.c_str();
    cl_int status = CL_SUCCESS;
    Program program(cl().CreateProgramWithSource(context, 1, &text, nullptr, &status));
    check(status, "compiling");
    status = cl().BuildProgram(program.get(), 1, &device, options.c_str(), nullptr, nullptr);
    if (status == CL_SUCCESS) return program;
    throw Error(
        fmt::format("the OpenCL kernels do not compile for {} (error {}). Update its driver, or use another "
                    "--backend. The compiler said:\n{}",
                    text_info(cl().GetDeviceInfo, device, CL_DEVICE_NAME), status,
                    text_info(cl().GetProgramBuildInfo, program.get(), device, CL_PROGRAM_BUILD_LOG)));
}

Channel::Channel(int index)
    : device_(device_at(index)),
      compute_units_(
          static_cast<int>(std::max(1U, device_info<cl_uint>(device_, CL_DEVICE_MAX_COMPUTE_UNITS)))) {
    cl_int status = CL_SUCCESS;
    context_.reset(cl().CreateContext(nullptr, 1, &device_, nullptr, nullptr, &status));
    check(status, "starting");
    queue_ = make_queue();
}

Queue Channel::make_queue() const {
    cl_int status = CL_SUCCESS;
    Queue queue(cl().CreateCommandQueue(context_.get(), device_, CL_QUEUE_PROFILING_ENABLE, &status));
    check(status, "starting");
    return queue;
}

Memory Channel::make_buffer(int64_t bytes) const {
    cl_int status = CL_SUCCESS;
    Memory memory(
        cl().CreateBuffer(context_.get(), CL_MEM_READ_WRITE, std::max<int64_t>(bytes, 16), nullptr, &status));
    check(status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status, "allocating memory");
    return memory;
}

Program Channel::compile(const std::string& source) const {
    // Some compilers print their warnings on the user's terminal.
    std::string options = "-cl-std=CL1.2 -w";
    // With more registers a multiprocessor holds one filter group, and idles while that loads its next slab.
    const std::string extensions = text_info(cl().GetDeviceInfo, device_, CL_DEVICE_EXTENSIONS);
    if (extensions.find("cl_nv_compiler_options") != std::string::npos) options += " -cl-nv-maxrregcount=128";
    return build_program(context_.get(), device_, enumerators() + source, options);
}

KernelHandle Channel::make_kernel(const Program& program, const char* name) {
    cl_int status = CL_SUCCESS;
    KernelHandle kernel(cl().CreateKernel(program.get(), name, &status));
    check(status, "compiling");
    return kernel;
}

size_t Channel::most_group_items(const KernelHandle& kernel) const {
    size_t limit = 0;
    check(cl().GetKernelWorkGroupInfo(kernel.get(), device_, CL_KERNEL_WORK_GROUP_SIZE, sizeof limit, &limit,
                                      nullptr),
          "compiling");
    return limit;
}

void Channel::launch(const KernelHandle& kernel, int64_t groups, size_t group_items, LaunchSizer* sizer,
                     double work) {
    // Enough stay queued to keep the device busy, and few enough that their times correct the next sizes.
    constexpr size_t queue_depth = 4;
    retire_until(queue_depth - 1);
    const size_t global_items = groups * group_items;
    cl_event event = nullptr;
    check(cl().EnqueueNDRangeKernel(queue(), kernel.get(), 1, nullptr, &global_items, &group_items, 0,
                                    nullptr, &event),
          "launching a kernel");
    running_.push_back({Event(event), sizer, work});
    check(cl().Flush(queue()), "launching a kernel");
}

void Channel::retire_until(size_t running) {
    for (; running_.size() > running; running_.pop_front()) {
        const Running& oldest = running_.front();
        cl_event event = oldest.event.get();
        check(cl().WaitForEvents(1, &event), "searching");
        const auto nanoseconds = [&](cl_profiling_info moment) {
            cl_ulong time = 0;
            check(cl().GetEventProfilingInfo(event, moment, sizeof time, &time, nullptr), "searching");
            return static_cast<int64_t>(time);
        };
        last_seconds_ = static_cast<double>(nanoseconds(CL_PROFILING_COMMAND_END) -
                                            nanoseconds(CL_PROFILING_COMMAND_START)) *
                        1e-9;
        longest_seconds_ = std::max(longest_seconds_, last_seconds_);
        if (oldest.sizer != nullptr) oldest.sizer->record(oldest.work, last_seconds_);
    }
}

void Channel::write_bytes(cl_mem to, size_t offset, std::span<const std::byte> from) {
    if (from.empty()) return;
    check(
        cl().EnqueueWriteBuffer(queue(), to, CL_TRUE, offset, from.size(), from.data(), 0, nullptr, nullptr),
        "uploading");
}

void Channel::read_bytes(cl_mem from, size_t offset, std::span<std::byte> to) {
    check(cl().EnqueueReadBuffer(queue(), from, CL_TRUE, offset, to.size(), to.data(), 0, nullptr, nullptr),
          "searching");
    retire_until(0);
}

void Channel::quiesce() noexcept {
    cl().Finish(queue());
    running_.clear();
}

double Channel::take_longest_launch_seconds() {
    return std::exchange(longest_seconds_, 0);
}

}  // namespace knn::opencl
