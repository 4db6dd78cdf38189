#include "backends/opencl/gpu.hpp"

#include <fmt/format.h>

#include "core/certificate.hpp"
#include "core/rows.hpp"
#include "kernels/filter/work.hpp"
#include "kernels/opencl/text.hpp"

namespace knn::opencl {
namespace {

/// In the order of Kernel.
constexpr std::array kernel_names{
    "filter_products", "filter_squares", "filter_magnitudes",    "filter_largest", "filter_bits",
    "settle",          "prepare_train",  "prepare_queries",      "reset_lists",    "rerank",
    "exact_scan",      "merge",          "keep_only_thresholds", "find_missed"};

/// The constants that the kernels share with the host.
std::string definitions(GroupSizes sizes, cl_device_fp_config float32) {
    std::string text = fmt::format("#define MAX_MAGNITUDE {:a}\n#define MAX_COORDINATE {:a}\n", max_magnitude,
                                   max_coordinate);
    const auto define = [&](const char* name, auto value) { text += definition(name, value); };
    define("SIDE", sizes.side);
    define("GROUP", sizes.group);
    define("PIECE", sizes.merge_piece());
    define("KEEPS_SUBNORMALS", (float32 & CL_FP_DENORM) != 0);
    define("HAS_FMA", (float32 & CL_FP_FMA) != 0);
    define("TILE_ROWS", device::tile_rows);
    define("DOT", Score::dot);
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

Gpu::Gpu(int index, OpenclOptions options)
    : Channel(index),
      has_float64_(options.use_float64 &&
                   device_info<cl_device_fp_config>(device(), CL_DEVICE_DOUBLE_FP_CONFIG) != 0) {
    auto max_items = static_cast<int64_t>(device_info<size_t>(device(), CL_DEVICE_MAX_WORK_GROUP_SIZE));
    if (options.max_group_size > 0) max_items = std::min<int64_t>(max_items, options.max_group_size);
    const auto local_bytes = static_cast<int64_t>(device_info<cl_ulong>(device(), CL_DEVICE_LOCAL_MEM_SIZE));
    // A kernel that needs many registers may allow smaller groups than the device does.
    while (!build(choose_group_sizes(max_items, local_bytes))) {
        max_items = std::max(sizes_.side * sizes_.side, sizes_.group) / 2;
        if (max_items == 0) check(CL_INVALID_WORK_GROUP_SIZE, "compiling");
    }
}

bool Gpu::build(GroupSizes sizes) {
    sizes_ = sizes;
    kernels_.clear();
    const auto float32 = device_info<cl_device_fp_config>(device(), CL_DEVICE_SINGLE_FP_CONFIG);
    program_ = compile(definitions(sizes, float32) + float32_kernels + (has_float64_ ? float64_kernels : ""));

    const size_t count = has_float64_ ? kernel_names.size() : static_cast<size_t>(Kernel::prepare_train);
    for (size_t i = 0; i < count; ++i) {
        kernels_.push_back(make_kernel(program_, kernel_names.at(i)));
        if (most_group_items(kernels_.back()) < group_items(static_cast<Kernel>(i))) return false;
    }
    return true;
}

size_t Gpu::group_items(Kernel kernel) const {
    return kernel < Kernel::settle ? sizes_.side * sizes_.side : sizes_.group;
}

void Gpu::allocate(const std::array<int64_t, buffer_count>& bytes) {
    // All go first, or old and new would have to fit together.
    for (cl_uint i = 0; i < buffer_count; ++i) {
        if (bytes.at(i) != buffer_bytes_.at(i)) buffers_.at(i) = {};
    }
    for (cl_uint i = 0; i < buffer_count; ++i) {
        if (buffers_.at(i)) continue;
        buffers_.at(i) = make_buffer(bytes.at(i));
        buffer_bytes_.at(i) = bytes.at(i);
        cl_mem memory = buffers_.at(i).get();
        for (const KernelHandle& kernel : kernels_)
            check(cl().SetKernelArg(kernel.get(), 1 + i, sizeof(cl_mem), &memory), "starting");
    }
}

void Gpu::run(Kernel kernel, const Parameters& parameters, int64_t groups, LaunchSizer* sizer, double work) {
    const KernelHandle& handle = kernels_.at(static_cast<size_t>(kernel));
    check(cl().SetKernelArg(handle.get(), 0, sizeof parameters, &parameters), "launching a kernel");
    launch(handle, groups, group_items(kernel), sizer, work);
}

}  // namespace knn::opencl
