#pragma once

#include <deque>
#include <span>

#include "backends/opencl/api.hpp"
#include "backends/opencl/launch_sizer.hpp"

namespace knn::opencl {

/// A line of OpenCL C that names a whole number or an enumerator.
std::string definition(const std::string& name, auto value) {
    return "#define " + name + ' ' + std::to_string(static_cast<int>(value)) + '\n';
}

/// Throws Error with the compiler's log.
Program build_program(cl_context context, cl_device_id device, const std::string& source,
                      const std::string& options);

/// A device with its one context and in-order queue. It times every launch.
class Channel {
public:
    explicit Channel(int index);
    ~Channel() { quiesce(); }
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;

    [[nodiscard]] cl_device_id device() const { return device_; }
    [[nodiscard]] int compute_units() const { return compute_units_; }
    [[nodiscard]] bool is_processor() const {
        return (device_info<cl_device_type>(device_, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
    }
    [[nodiscard]] cl_command_queue queue() const { return queue_.get(); }

    [[nodiscard]] Queue make_queue() const;
    [[nodiscard]] Memory make_buffer(int64_t bytes) const;
    /// The source may use the names of metrics and of element types.
    [[nodiscard]] Program compile(const std::string& source) const;
    static KernelHandle make_kernel(const Program& program, const char* name);
    [[nodiscard]] size_t most_group_items(const KernelHandle& kernel) const;

    /// Tells `sizer`, if any, how long `work` took, a few launches later.
    void launch(const KernelHandle& kernel, int64_t groups, size_t group_items, LaunchSizer* sizer = nullptr,
                double work = 0);

    /// These wait for the copy, and so for all work before it.
    void write_bytes(cl_mem to, size_t offset, std::span<const std::byte> from);
    void read_bytes(cl_mem from, size_t offset, std::span<std::byte> to);

    void quiesce() noexcept;
    /// Of the last one before a read.
    [[nodiscard]] double last_launch_seconds() const { return last_seconds_; }
    double take_longest_launch_seconds();

private:
    struct Running {
        Event event;
        LaunchSizer* sizer;
        double work;
    };

    void retire_until(size_t running);

    cl_device_id device_;
    int compute_units_;
    Context context_;
    Queue queue_;
    std::deque<Running> running_;
    double last_seconds_ = 0;
    double longest_seconds_ = 0;
};

}  // namespace knn::opencl
