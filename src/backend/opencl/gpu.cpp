#include "backend/opencl/gpu.hpp"

#include <fmt/format.h>

#include <utility>

#include "backend/device/work.hpp"
#include "core/certificate.hpp"
#include "core/error.hpp"
#include "core/rows.hpp"
#include "kernels/opencl/text.hpp"

namespace knn::opencl {
namespace {

/// In the order of Kernel.
constexpr std::array kernel_names{"filter_products", "filter_squares", "filter_magnitudes", "filter_largest",
                                  "filter_bits",     "settle",         "prepare_train",     "prepare_queries",
                                  "reset_lists",     "rerank",         "exact_scan",        "merge"};

cl_device_id device_at(int index) {
    const std::vector<cl_device_id> devices = all_devices();
    if (index < 0 || index >= std::ssize(devices))
        throw Error(fmt::format("there is no OpenCL device {}. `knn_mpi devices` lists them.", index));
    return devices[index];
}

/// The constants that the kernels share with the host.
std::string definitions(GroupSizes sizes, cl_device_fp_config float32) {
    std::string text = fmt::format("#define MAX_MAGNITUDE {:a}\n#define MAX_COORDINATE {:a}\n", max_magnitude,
                                   max_coordinate);
    const auto define = [&](const char* name, auto value) {
        text += fmt::format("#define {} {}\n", name, static_cast<int>(value));
    };
    define("SIDE", sizes.side);
    define("GROUP", sizes.group);
    define("PIECE", sizes.merge_piece());
    define("KEEPS_SUBNORMALS", (float32 & CL_FP_DENORM) != 0);
    define("HAS_FMA", (float32 & CL_FP_FMA) != 0);
    define("TILE_ROWS", device::tile_rows);
    define("DOT", Score::dot);
    define("EUCLIDEAN", Metric::euclidean);
    define("SQEUCLIDEAN", Metric::sqeuclidean);
    define("COSINE", Metric::cosine);
    define("INNER_PRODUCT", Metric::inner_product);
    define("MANHATTAN", Metric::manhattan);
    define("CHEBYSHEV", Metric::chebyshev);
    define("HAMMING", Metric::hamming);
    define("UINT8", ElementType::uint8);
    define("INT8", ElementType::int8);
    define("UINT16", ElementType::uint16);
    define("FLOAT16", ElementType::float16);
    define("FLOAT32", ElementType::float32);
    define("FLOAT64", ElementType::float64);
    return text;
}

}  // namespace

GroupSizes choose_group_sizes(int64_t max_items, int64_t local_bytes) {
    constexpr int64_t filter_bytes_per_row = (2 * 16 + 1) * sizeof(float);  // two slabs and a query's number
    constexpr int64_t merge_bytes_per_entry = 20;
    GroupSizes sizes{16, 32};
    while (sizes.side > 1 && (int64_t{sizes.side} * sizes.side > max_items ||
                              sizes.block_rows() * filter_bytes_per_row > local_bytes))
        sizes.side /= 2;
    while (sizes.group > 1 &&
           (sizes.group > max_items || sizes.merge_piece() * merge_bytes_per_entry > local_bytes))
        sizes.group /= 2;
    return sizes;
}

Program build_program(cl_context context, cl_device_id device, const std::string& source,
                      const std::string& options) {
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

Gpu::Gpu(int index, OpenclOptions options)
    : device_(device_at(index)),
      has_float64_(options.use_float64 &&
                   device_info<cl_device_fp_config>(device_, CL_DEVICE_DOUBLE_FP_CONFIG) != 0),
      compute_units_(
          static_cast<int>(std::max(1U, device_info<cl_uint>(device_, CL_DEVICE_MAX_COMPUTE_UNITS)))) {
    cl_int status = CL_SUCCESS;
    context_.reset(cl().CreateContext(nullptr, 1, &device_, nullptr, nullptr, &status));
    check(status, "starting");
    queue_ = make_queue();

    auto max_items = static_cast<int64_t>(device_info<size_t>(device_, CL_DEVICE_MAX_WORK_GROUP_SIZE));
    if (options.max_group_size > 0) max_items = std::min<int64_t>(max_items, options.max_group_size);
    const auto local_bytes = static_cast<int64_t>(device_info<cl_ulong>(device_, CL_DEVICE_LOCAL_MEM_SIZE));
    // A kernel that needs many registers may allow smaller groups than the device does.
    while (!build(choose_group_sizes(max_items, local_bytes))) {
        max_items = std::max(sizes_.side * sizes_.side, sizes_.group) / 2;
        if (max_items == 0) check(CL_INVALID_WORK_GROUP_SIZE, "compiling");
    }
}

bool Gpu::build(GroupSizes sizes) {
    sizes_ = sizes;
    kernels_.clear();
    const auto float32 = device_info<cl_device_fp_config>(device_, CL_DEVICE_SINGLE_FP_CONFIG);
    const std::string source =
        definitions(sizes, float32) + float32_kernels + (has_float64_ ? float64_kernels : "");
    // Some compilers print their warnings on the user's terminal.
    std::string options = "-cl-std=CL1.2 -w";
    // With more registers a multiprocessor holds one filter group, and idles while that loads its next slab.
    const std::string extensions = text_info(cl().GetDeviceInfo, device_, CL_DEVICE_EXTENSIONS);
    if (extensions.find("cl_nv_compiler_options") != std::string::npos) options += " -cl-nv-maxrregcount=128";
    program_ = build_program(context_.get(), device_, source, options);

    const size_t count = has_float64_ ? kernel_names.size() : static_cast<size_t>(Kernel::prepare_train);
    for (size_t i = 0; i < count; ++i) {
        cl_int status = CL_SUCCESS;
        kernels_.emplace_back(cl().CreateKernel(program_.get(), kernel_names.at(i), &status));
        check(status, "compiling");
        size_t limit = 0;
        check(cl().GetKernelWorkGroupInfo(kernels_.back().get(), device_, CL_KERNEL_WORK_GROUP_SIZE,
                                          sizeof limit, &limit, nullptr),
              "compiling");
        if (limit < group_items(static_cast<Kernel>(i))) return false;
    }
    return true;
}

size_t Gpu::group_items(Kernel kernel) const {
    return kernel < Kernel::settle ? sizes_.side * sizes_.side : sizes_.group;
}

Queue Gpu::make_queue() const {
    cl_int status = CL_SUCCESS;
    Queue queue(cl().CreateCommandQueue(context_.get(), device_, CL_QUEUE_PROFILING_ENABLE, &status));
    check(status, "starting");
    return queue;
}

Memory Gpu::make_buffer(int64_t bytes) const {
    cl_int status = CL_SUCCESS;
    Memory memory(
        cl().CreateBuffer(context_.get(), CL_MEM_READ_WRITE, std::max<int64_t>(bytes, 16), nullptr, &status));
    check(status == CL_OUT_OF_RESOURCES ? CL_MEM_OBJECT_ALLOCATION_FAILURE : status, "allocating memory");
    return memory;
}

void Gpu::allocate(const std::array<int64_t, buffer_count>& bytes) {
    if (bytes == buffer_bytes_) return;
    buffer_bytes_ = {};
    buffers_ = {};
    for (cl_uint i = 0; i < buffer_count; ++i) {
        buffers_.at(i) = make_buffer(bytes.at(i));
        cl_mem memory = buffers_.at(i).get();
        for (const KernelHandle& kernel : kernels_)
            check(cl().SetKernelArg(kernel.get(), 1 + i, sizeof(cl_mem), &memory), "starting");
    }
    buffer_bytes_ = bytes;
}

void Gpu::run(Kernel kernel, const Parameters& parameters, int64_t groups, LaunchSizer* sizer, double work) {
    // Enough stay queued to keep the device busy, and few enough that their times correct the next sizes.
    constexpr size_t queue_depth = 4;
    retire_until(queue_depth - 1);
    cl_kernel handle = kernels_.at(static_cast<size_t>(kernel)).get();
    const size_t local_items = group_items(kernel);
    const size_t global_items = groups * local_items;
    cl_event event = nullptr;
    check(cl().SetKernelArg(handle, 0, sizeof parameters, &parameters), "launching a kernel");
    check(cl().EnqueueNDRangeKernel(queue(), handle, 1, nullptr, &global_items, &local_items, 0, nullptr,
                                    &event),
          "launching a kernel");
    running_.push_back({Event(event), sizer, work});
    check(cl().Flush(queue()), "launching a kernel");
}

void Gpu::retire_until(size_t running) {
    for (; running_.size() > running; running_.pop_front()) {
        const Running& oldest = running_.front();
        cl_event event = oldest.event.get();
        check(cl().WaitForEvents(1, &event), "searching");
        const auto nanoseconds = [&](cl_profiling_info moment) {
            cl_ulong time = 0;
            check(cl().GetEventProfilingInfo(event, moment, sizeof time, &time, nullptr), "searching");
            return static_cast<int64_t>(time);
        };
        const double seconds = static_cast<double>(nanoseconds(CL_PROFILING_COMMAND_END) -
                                                   nanoseconds(CL_PROFILING_COMMAND_START)) *
                               1e-9;
        longest_seconds_ = std::max(longest_seconds_, seconds);
        if (oldest.sizer != nullptr) oldest.sizer->record(oldest.work, seconds);
    }
}

void Gpu::write_bytes(Buffer to, size_t offset, std::span<const std::byte> from) {
    if (from.empty()) return;
    check(cl().EnqueueWriteBuffer(queue(), buffer(to), CL_TRUE, offset, from.size(), from.data(), 0, nullptr,
                                  nullptr),
          "uploading");
}

void Gpu::read_bytes(Buffer from, size_t offset, std::span<std::byte> to) {
    check(cl().EnqueueReadBuffer(queue(), buffer(from), CL_TRUE, offset, to.size(), to.data(), 0, nullptr,
                                 nullptr),
          "searching");
    retire_until(0);
}

void Gpu::quiesce() noexcept {
    cl().Finish(queue());
    running_.clear();
}

double Gpu::take_longest_launch_seconds() {
    return std::exchange(longest_seconds_, 0);
}

}  // namespace knn::opencl
