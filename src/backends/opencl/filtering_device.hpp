#pragma once

#include "backends/opencl/gpu.hpp"
#include "core/certificate.hpp"
#include "core/frame.hpp"
#include "scan/filter/device.hpp"

namespace knn::opencl {

/// The steps that need only float32, which every OpenCL device runs: filtering and settling.
class FilteringDevice : public device::Device {
public:
    explicit FilteringDevice(std::unique_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

    [[nodiscard]] double pair_seconds(const Shape& shape) const override;
    [[nodiscard]] Footprint footprint(const Shape& shape) const override;
    HostBuffer allocate_host(int64_t bytes) override;
    [[nodiscard]] std::string filter_name() const override;
    int64_t configure(const Shape& shape, const Sizes& sizes, RowsView sample) override;
    void ask(const Shape& shape, int64_t batch_rows) override;
    [[nodiscard]] bool has_filter() const override { return parameters_.operand_columns > 0; }
    [[nodiscard]] device::LaunchBudget budget() const override;

    void begin(const ScanRequest& request, Admission admission, int capacity) override;
    void set_row_offset(int64_t offset) override { parameters_.row_offset = offset; }
    void load_groups(int first_slot, int rows) override;
    /// The filter finds a roster's operands where they are.
    void gather_retried(int /*count*/) override {}
    void begin_stage() override;
    void filter(device::Members members, device::TileSet tiles) override;
    void settle(device::Members members) override;
    device::Tally wait() override;
    void quiesce() noexcept override { gpu_->quiesce(); }
    double take_longest_launch_seconds() override { return gpu_->take_longest_launch_seconds(); }

protected:
    /// Words in a row of an operand; 0 where rows are too wide to filter.
    static int operand_columns(const Shape& shape);

    [[nodiscard]] Gpu& gpu() const { return *gpu_; }
    [[nodiscard]] const Shape& shape() const { return shape_; }
    [[nodiscard]] const ScanRequest& request() const { return *request_; }
    /// The queries that they are, ascending.
    [[nodiscard]] std::vector<int> read_roster(device::Members members) const;
    [[nodiscard]] const Frame& frame() const { return frame_; }
    [[nodiscard]] Certificate certificate() const { return certificate_; }
    [[nodiscard]] Parameters parameters(device::Members members = {}, device::TileSet tiles = {}) const;

    /// Where it begins in Buffer::rosters.
    [[nodiscard]] int roster_start(device::Roster roster) const;
    [[nodiscard]] bool has_symmetric_frame() const { return is_symmetric_; }

    /// As filter(). In a self-join, the rows from that slot on are queries too, and get these as candidates.
    void filter_mirrored(device::Members members, device::TileSet tiles, int first_mirrored);
    /// As settle(), or as Shortcuts::guess().
    void settle_at(device::Members members, int64_t rank, bool sets_aside);

    /// For exact_scan(), whose launches are sized by their own times.
    LaunchSizer& exact_sizer() { return exact_sizer_; }
    [[nodiscard]] double work(device::Members members, device::TileSet tiles) const;

private:
    static constexpr double first_filter_work = 1e8;
    static constexpr double first_exact_work = 1e7;

    std::unique_ptr<Gpu> gpu_;
    Shape shape_;
    const ScanRequest* request_ = nullptr;
    Frame frame_;
    bool is_symmetric_ = false;
    Certificate certificate_{};
    Parameters parameters_;
    int batch_rows_ = 0;
    int64_t device_rows_ = 0;
    LaunchSizer filter_sizer_{first_filter_work};
    LaunchSizer exact_sizer_{first_exact_work};
};

/// Does every step on the device. `shortcuts` is as in OpenclOptions.
std::unique_ptr<device::Device> make_float64_device(std::unique_ptr<Gpu> gpu, std::optional<bool> shortcuts);

/// Prepares, re-ranks and merges on the host.
std::unique_ptr<device::Device> make_float32_device(std::unique_ptr<Gpu> gpu, int threads);

}  // namespace knn::opencl
