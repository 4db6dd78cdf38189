#include "scan/tree/host_engine.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "scan/tree/host_order.hpp"

namespace knn::tree {
namespace {

class HostEngine final : public Engine {
public:
    HostEngine(const cpu::Kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}

    [[nodiscard]] std::string name() const override { return "tree " + kernels_.name; }

    [[nodiscard]] Speeds speeds() const override {
        return {host_ordering_seconds(threads_), 1.2e-7 / threads_, 6e-10 / threads_};
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        const int64_t ordered_bytes = HostOrder::bytes_per_row(shape.columns);
        return {.host_fixed_bytes = HostOrder::fixed_bytes(shape.columns, threads_),
                .host_bytes_per_query = ordered_bytes,
                .host_bytes_per_row = ordered_bytes + WideTree::bytes_per_slot(shape.columns),
                .device_row_multiple = WideTree::group_rows};
    }

    void configure(const Shape& shape, const Sizes& sizes, int64_t tree_rows) override {
        release();
        question_ = shape.question;
        measure_ = Measure::on_host(question_, shape.columns);
        slots_ = {shape.columns, sizes.device_rows};
        train_ = {question_, shape.columns, tree_rows, threads_};
    }

    void ask(const Shape& shape, int64_t batch_rows) override {
        question_.k = shape.question.k;
        question_.exclude_self = shape.question.exclude_self;
        queries_ = {};
        queries_ = {question_, shape.columns, batch_rows, threads_};
    }

    void release() override {
        slots_ = {};
        train_ = {};
        queries_ = {};
    }

    void stage(Span span, Chunk chunk) override {
        train_.load(Side::train, chunk, chunk.first_row - span.first_row);
    }

    void build(Span span) override { train_.build(slots_.at(span)); }

    void load(Batch batch) override {
        queries_.load(Side::query, {batch.rows, batch.first_row}, 0);
        queries_.sort(static_cast<int>(batch.rows.rows), WideTree::leaf_rows);
    }

    void begin(const ScanRequest& request) override {
        request_ = &request;
        parallel_ranges(threads_, std::ssize(request.lists), mebibyte / 8, [&](RowRange part) {
            std::fill_n(&request.lists[part.begin], part.size(), no_neighbor());
        });
    }

    void search(Span span, bool /*is_last*/, const Watcher& watcher) override {
        const WideTree tree = slots_.at(span);
        const int64_t queries = request_->batch.rows.rows;
        const int64_t task_queries = std::clamp<int64_t>(queries / (8 * int64_t{threads_}), 1, 256);
        std::atomic<bool> is_wanted = true;
        parallel_ranges(threads_, queries, task_queries, [&](RowRange positions) {
            if (is_wanted && !walk(tree, positions, watcher)) is_wanted = false;
        });
    }

    void finish() override {}

private:
    [[nodiscard]] std::span<Neighbor> list_of(int64_t query) const {
        return request_->lists.subspan(query * question_.k, question_.k);
    }

    /// Queries are taken in their spatial order, so what belongs to each lies anywhere in memory.
    void prefetch(int64_t query) const {
        __builtin_prefetch(queries_.point(query));
        if (!request_->limits.empty()) __builtin_prefetch(&request_->limits[query]);
        const std::span<Neighbor> list = list_of(query);
        for (size_t i = 0; i < std::min<size_t>(list.size(), 64); i += 4) __builtin_prefetch(&list[i], 1);
        __builtin_prefetch(&list.back(), 1);
    }

    /// False if the watcher wants no more.
    [[nodiscard]] bool walk(const WideTree& tree, RowRange positions, const Watcher& watcher) const {
        constexpr int64_t most_unreported_values = 1 << 24;
        int64_t pairs = 0;
        int64_t reported = positions.begin;
        for (int64_t position = positions.begin; position < positions.end; ++position) {
            if (position + 1 < positions.end) prefetch(queries_.index_at(position + 1));
            const int64_t query = queries_.index_at(position);
            pairs += kernels_.walk({measure_, tree, queries_.point(query),
                                    request_->limits.empty() ? no_neighbor() : request_->limits[query],
                                    question_.admission(request_->batch.first_row), query, list_of(query)});
            if (position + 1 < positions.end && pairs * tree.columns < most_unreported_values) continue;
            if (!watcher(position + 1 - reported, std::exchange(pairs, 0))) return false;
            reported = position + 1;
        }
        return true;
    }

    const cpu::Kernels& kernels_;
    int threads_;
    Question question_;
    Measure measure_;
    HostSlots<WideTree> slots_;
    HostOrder train_;
    HostOrder queries_;
    const ScanRequest* request_ = nullptr;
};

}  // namespace

std::unique_ptr<Engine> make_host_engine(const cpu::Kernels& kernels, int threads) {
    return std::make_unique<HostEngine>(kernels, threads);
}

}  // namespace knn::tree
