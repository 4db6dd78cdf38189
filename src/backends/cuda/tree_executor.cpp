#include "backends/cuda/tree_executor.hpp"

#include <array>
#include <optional>

#include "backends/cuda/gpu.hpp"
#include "kernels/cuda/tree.hpp"

namespace knn::cuda {
namespace {

class TreeExecutor final : public tree::Executor {
public:
    explicit TreeExecutor(int index) : gpu_(index) {}
    ~TreeExecutor() override { gpu_.quiesce(); }

    [[nodiscard]] tree::Speeds speeds() const override {
        // Fitted to an H200.
        const double value_seconds = 0.4 * Throughput::seconds / gpu_.throughput().memory;
        return {700 * value_seconds, 50 * value_seconds + sizeof(Neighbor) / copied_bytes_per_second,
                value_seconds, 0.1 * value_seconds, true};
    }

    [[nodiscard]] double values_per_launch() const override { return 4 * gpu_.throughput().memory; }
    [[nodiscard]] int64_t overhead_bytes() const override { return DeviceMemory::overhead_bytes; }

    void select() override { gpu_.select(); }

    void lay_out(Side side, const std::function<void(const Allocate&)>& allocate_all) override {
        DeviceMemory& memory = memory_.at(static_cast<size_t>(side)).emplace();
        memory.lay_out(
            [&] { allocate_all([&](int64_t bytes) { return memory.allocate<std::byte>(bytes); }); });
    }

    void release() override {
        // On a new thread, freeing would first make a context on device 0.
        if (memory_[0] || memory_[1]) gpu_.select();
        for (std::optional<DeviceMemory>& memory : memory_) memory.reset();
    }

    void copy(void* to, const void* from, int64_t bytes) override {
        cuda::copy(to, from, bytes, gpu_.stream());
    }
    void download(void* to, const void* from, int64_t bytes) override { gpu_.download(to, from, bytes); }
    void run(const tree::Step& step, RowRange items) override { gpu_.run(run_step, step, items); }

    void advance(const tree::Advance& step, RowRange items, tree::Effort* effort) override {
        gpu_.run(advance_queries, step, items, effort);
    }

    [[nodiscard]] int64_t sort_space_bytes(int rows) override {
        tree::SortArrays arrays{};
        check(cuda::sort_pairs(gpu_.launch(), arrays, rows, 64), "sorting rows");
        // Fewer rows may be sorted in another way, which CUB does not promise needs less.
        return std::max(static_cast<int64_t>(arrays.space_bytes), sort_fixed_bytes);
    }

    void sort_pairs(tree::SortArrays& arrays, int rows, int bits) override {
        gpu_.run([&](Launch launch) { check(cuda::sort_pairs(launch, arrays, rows, bits), "sorting rows"); });
    }

    void wait() override { gpu_.synchronize(); }
    void quiesce() noexcept override { gpu_.quiesce(); }
    double take_longest_launch_seconds() override { return gpu_.take_longest_launch_seconds(); }

private:
    Gpu gpu_;
    std::array<std::optional<DeviceMemory>, 2> memory_;
};

}  // namespace

std::unique_ptr<tree::Executor> make_tree_executor(int device_index) {
    return std::make_unique<TreeExecutor>(device_index);
}

}  // namespace knn::cuda
