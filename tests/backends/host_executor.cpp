#include "tests/backends/host_executor.hpp"

#include <algorithm>
#include <map>
#include <vector>

namespace knn::test {
namespace {

/// Items go backwards, new memory is garbage and launches are small, so that nothing can rely on the
/// opposite.
class HostExecutor final : public tree::Executor {
public:
    [[nodiscard]] tree::Speeds speeds() const override { return {1e-7, 1e-7, 1e-9}; }
    [[nodiscard]] double values_per_launch() const override { return 3e5; }
    [[nodiscard]] int64_t overhead_bytes() const override { return 0; }

    void select() override {}

    void lay_out(Side side, const std::function<void(const Allocate&)>& allocate_all) override {
        auto& arrays = arrays_[side];
        arrays.clear();
        allocate_all([&](int64_t bytes) {
            std::byte* array = arrays.emplace_back(std::make_unique_for_overwrite<std::byte[]>(bytes)).get();
            // Very wide rows leave most of their arrays untouched.
            std::fill_n(array, std::min(bytes, 8 * mebibyte), std::byte{0xa5});
            return array;
        });
    }

    void release() override { arrays_.clear(); }

    void copy(void* to, const void* from, int64_t bytes) override {
        std::copy_n(static_cast<const std::byte*>(from), bytes, static_cast<std::byte*>(to));
    }

    void download(void* to, const void* from, int64_t bytes) override { copy(to, from, bytes); }

    void run(const tree::Step& step, RowRange items) override {
        std::visit([&](const auto& each) { backwards(items, each); }, step);
    }

    void advance(const tree::Advance& step, RowRange items, tree::Effort* effort) override {
        tree::with_walker(step.measure, [&]<tree::Form form, int width>() {
            backwards(items, [&](int64_t item) { step.run<form, width>(item, *effort); });
        });
    }

    [[nodiscard]] int64_t sort_space_bytes(int /*rows*/) override { return 0; }

    void sort_pairs(tree::SortArrays& arrays, int rows, int bits) override {
        std::vector<std::pair<uint64_t, int>> places(rows);
        for (int i = 0; i < rows; ++i) places[i] = {arrays.keys[0][i] << (64 - bits), i};
        std::ranges::sort(places);
        for (int i = 0; i < rows; ++i) arrays.values[1][i] = arrays.values[0][places[i].second];
        std::fill_n(arrays.values[0], rows, UINT32_MAX);
    }

    void wait() override {}
    void quiesce() noexcept override {}
    double take_longest_launch_seconds() override { return 0; }

private:
    static void backwards(RowRange items, const auto& use) {
        for (int64_t item = items.end; item-- > items.begin;) use(item);
    }

    std::map<Side, std::vector<std::unique_ptr<std::byte[]>>> arrays_;
};

}  // namespace

std::unique_ptr<tree::Executor> make_host_executor() {
    return std::make_unique<HostExecutor>();
}

}  // namespace knn::test
