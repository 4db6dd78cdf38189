#pragma once

#include <array>
#include <span>

#include "backends/opencl/channel.hpp"
#include "backends/opencl/layout.hpp"
#include "backends/opencl/opencl_backend.hpp"

namespace knn::opencl {

/// The sizes of work-groups, which are compiled into the kernels.
struct GroupSizes {
    /// A filter's group is side × side.
    int side;
    /// Of every other kernel.
    int group;

    /// The queries, and training rows, that a filter's group takes.
    [[nodiscard]] int block_rows() const { return 8 * side; }
    [[nodiscard]] int merge_piece() const { return 8 * group; }
};

/// The largest that a device's limits allow.
GroupSizes choose_group_sizes(int64_t max_items, int64_t local_bytes);

/// The filter's program, and the buffers that all its kernels share.
class Gpu : public Channel {
public:
    Gpu(int index, OpenclOptions options);
    ~Gpu() { quiesce(); }
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;

    [[nodiscard]] bool has_float64() const { return has_float64_; }
    [[nodiscard]] GroupSizes sizes() const { return sizes_; }
    [[nodiscard]] cl_mem buffer(Buffer which) const { return buffers_.at(static_cast<size_t>(which)).get(); }

    /// Replaces the buffers that do not have these sizes already.
    void allocate(const std::array<int64_t, buffer_count>& bytes);

    void run(Kernel kernel, const Parameters& parameters, int64_t groups, LaunchSizer* sizer = nullptr,
             double work = 0);

    /// `first` counts in elements.
    template <typename T>
    void write(Buffer to, int64_t first, std::span<const T> from) {
        write_bytes(buffer(to), first * sizeof(T), std::as_bytes(from));
    }
    template <typename T>
    void read(Buffer from, int64_t first, std::span<T> to) {
        read_bytes(buffer(from), first * sizeof(T), std::as_writable_bytes(to));
    }

private:
    /// Returns false if a kernel cannot run with these sizes.
    bool build(GroupSizes sizes);
    [[nodiscard]] size_t group_items(Kernel kernel) const;

    bool has_float64_;
    GroupSizes sizes_{};
    Program program_;
    std::vector<KernelHandle> kernels_;
    std::array<int64_t, buffer_count> buffer_bytes_{};
    std::array<Memory, buffer_count> buffers_;
};

}  // namespace knn::opencl
