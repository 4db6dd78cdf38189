#pragma once

#include <array>
#include <deque>
#include <span>

#include "backend/opencl/api.hpp"
#include "backend/opencl/launch_sizer.hpp"
#include "backend/opencl/layout.hpp"
#include "backend/opencl/opencl_backend.hpp"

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

/// Throws Error with the compiler's log.
Program build_program(cl_context context, cl_device_id device, const std::string& source,
                      const std::string& options);

/// A device with its one context, program and in-order queue, and the buffers that all kernels share.
class Gpu {
public:
    Gpu(int index, OpenclOptions options);
    ~Gpu() { quiesce(); }
    Gpu(const Gpu&) = delete;
    Gpu& operator=(const Gpu&) = delete;

    [[nodiscard]] bool has_float64() const { return has_float64_; }
    [[nodiscard]] GroupSizes sizes() const { return sizes_; }
    [[nodiscard]] int compute_units() const { return compute_units_; }
    [[nodiscard]] cl_command_queue queue() const { return queue_.get(); }
    [[nodiscard]] cl_mem buffer(Buffer which) const { return buffers_.at(static_cast<size_t>(which)).get(); }

    [[nodiscard]] Queue make_queue() const;
    [[nodiscard]] Memory make_buffer(int64_t bytes) const;

    /// Replaces the buffers, unless they have these sizes already.
    void allocate(const std::array<int64_t, buffer_count>& bytes);

    /// Tells `sizer`, if any, how long `work` took, a few launches later.
    void run(Kernel kernel, const Parameters& parameters, int64_t groups, LaunchSizer* sizer = nullptr,
             double work = 0);

    /// These wait for the copy, and so for all work before it. `first` counts in elements.
    template <typename T>
    void write(Buffer to, int64_t first, std::span<const T> from) {
        write_bytes(to, first * sizeof(T), std::as_bytes(from));
    }
    template <typename T>
    void read(Buffer from, int64_t first, std::span<T> to) {
        read_bytes(from, first * sizeof(T), std::as_writable_bytes(to));
    }

    void quiesce() noexcept;
    double take_longest_launch_seconds();

private:
    struct Running {
        Event event;
        LaunchSizer* sizer;
        double work;
    };

    /// Returns false if a kernel cannot run with these sizes.
    bool build(GroupSizes sizes);
    void retire_until(size_t running);
    void write_bytes(Buffer to, size_t offset, std::span<const std::byte> from);
    void read_bytes(Buffer from, size_t offset, std::span<std::byte> to);
    [[nodiscard]] size_t group_items(Kernel kernel) const;

    cl_device_id device_;
    bool has_float64_;
    int compute_units_;
    GroupSizes sizes_{};
    Context context_;
    Queue queue_;
    Program program_;
    std::vector<KernelHandle> kernels_;
    std::array<int64_t, buffer_count> buffer_bytes_{};
    std::array<Memory, buffer_count> buffers_;
    std::deque<Running> running_;
    double longest_seconds_ = 0;
};

}  // namespace knn::opencl
