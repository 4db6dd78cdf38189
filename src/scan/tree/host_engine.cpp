#include "scan/tree/host_engine.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <utility>

#include "scan/tree/host_order.hpp"

namespace knn::tree {
namespace {

/// A parent, a root and a share of a flag.
constexpr int64_t set_bytes_per_row = 9;
/// What a thread finds before it hands it over.
constexpr int64_t task_pairs = 1024;
/// A thread tells the watcher after about so many.
constexpr int64_t most_unreported_values = 1 << 24;

class HostEngine final : public Engine {
public:
    HostEngine(const cpu::Kernels& kernels, int threads) : kernels_(kernels), threads_(threads) {}

    [[nodiscard]] std::string name() const override { return "tree " + kernels_.name; }

    [[nodiscard]] Speeds speeds() const override {
        return {host_ordering_seconds(threads_), 1.2e-7 / threads_, 6e-10 / threads_};
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        const int64_t ordered_bytes = HostOrder::bytes_per_row(shape.columns);
        return {
            .host_fixed_bytes =
                HostOrder::fixed_bytes(shape.columns, threads_) + threads_ * task_pairs * bytes_of<Pair>,
            .host_bytes_per_query = ordered_bytes + (shape.aim == Aim::nearest ? 0 : bytes_of<Trail>),
            .host_bytes_per_row = ordered_bytes + WideTree::bytes_per_slot(shape.columns) + set_bytes_per_row,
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
        question_.grouping = shape.question.grouping;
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
        admission_ = request.admission(question_);
        if (request.collector != nullptr) return;
        parallel_ranges(threads_, std::ssize(request.lists), mebibyte / 8, [&](RowRange part) {
            std::fill_n(&request.lists[part.begin], part.size(), no_neighbor());
        });
    }

    void search(Span span, bool /*is_last*/, const Watcher& watcher) override {
        const WideTree tree = slots_.at(span);
        if (request_->collector != nullptr) return collect(tree, *request_->collector, watcher);
        for_queries([&](RowRange positions) { return walk(tree, positions, watcher); });
    }

    void finish() override {}

private:
    /// Calls `go` for stretches of the queries' order, until it returns false. Returns whether it never did.
    bool for_queries(const auto& go) const {
        const int64_t queries = request_->batch.rows.rows;
        const int64_t task_queries = std::clamp<int64_t>(queries / (8 * int64_t{threads_}), 1, 256);
        std::atomic<bool> is_wanted = true;
        parallel_ranges(threads_, queries, task_queries, [&](RowRange positions) {
            if (is_wanted && !go(positions)) is_wanted = false;
        });
        return is_wanted;
    }

    void run(const auto& step, int64_t items) const {
        parallel_ranges(threads_, items, 4096, [&](RowRange part) {
            for (int64_t item = part.begin; item < part.end; ++item) step(item);
        });
    }

    void collect(const WideTree& tree, const Collector& collector, const Watcher& watcher) const {
        const bool unites = collector.aim == Aim::components;
        const auto queries = static_cast<size_t>(request_->batch.rows.rows);
        const AlignedArray<Trail> trails(request_->batch.rows.rows);
        const AlignedArray<uint32_t> parents(unites ? 2 * int64_t{tree.rows} : 1);
        const AlignedArray<uint8_t> flags(unites ? tree.nodes : 1);
        for (size_t radius = 0; radius < collector.keys.size(); ++radius) {
            const Gathering gathering{collector.aim, measure_,         collector.keys[radius],
                                      admission_,    {parents.data()}, flags.data()};
            if (unites) run(MarkTight<WideTree>{tree, gathering}, tree.nodes);
            if (unites) run(StartSets<WideTree>{tree, gathering}, tree.rows);
            const Watcher of_radius = [&](int64_t through, int64_t pairs) {
                return watcher(radius + 1 == collector.keys.size() ? through : 0, pairs);
            };
            if (!for_queries([&](RowRange positions) {
                    return gather(tree, gathering, positions, trails.data(), of_radius);
                }))
                return;
            if (collector.aim != Aim::pairs)
                collector.take_trails({trails.data(), queries}, 0, radius, tree.first_row);
        }
        if (!unites) return;
        run(ReportRoots<WideTree>{tree, {parents.data()}, &parents[tree.rows]}, tree.rows);
        collector.take_roots({&parents[tree.rows], static_cast<size_t>(tree.rows)}, 0, tree.first_row);
    }

    /// False if the watcher wants no more.
    bool gather(const WideTree& tree, Gathering gathering, RowRange positions, Trail* trails,
                const Watcher& watcher) const {
        std::array<Pair, task_pairs> found;
        unsigned long long taken = 0;
        gathering.pairs = found.data();
        gathering.taken = &taken;
        gathering.room = found.size();
        const auto steps =
            static_cast<unsigned>(divide_up(most_unreported_values / WideTree::leaf_rows, tree.columns));
        int64_t pairs = 0;
        int64_t reported = positions.begin;
        Trail trail;
        for (int64_t position = positions.begin; position < positions.end;) {
            if (position + 1 < positions.end)
                __builtin_prefetch(queries_.point(queries_.index_at(position + 1)));
            const auto query = static_cast<int>(queries_.index_at(position));
            pairs += kernels_.gather({gathering, tree, queries_.point(query), query, trail, steps});
            if (trail.position == Trail::end) {
                trails[query] = std::exchange(trail, {});
                if (++position < positions.end && pairs * tree.columns < most_unreported_values) continue;
            }
            request_->collector->take(
                std::span(found).first(std::min(std::exchange(taken, 0), gathering.room)), tree.first_row);
            if (position < positions.end && pairs * tree.columns < most_unreported_values / 2) continue;
            if (!watcher(position - std::exchange(reported, position), std::exchange(pairs, 0))) return false;
        }
        return true;
    }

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
        int64_t pairs = 0;
        int64_t reported = positions.begin;
        for (int64_t position = positions.begin; position < positions.end; ++position) {
            if (position + 1 < positions.end) prefetch(queries_.index_at(position + 1));
            const int64_t query = queries_.index_at(position);
            pairs += kernels_.walk({measure_, tree, queries_.point(query),
                                    request_->limits.empty() ? no_neighbor() : request_->limits[query],
                                    admission_, query, list_of(query)});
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
    Admission admission_;
};

}  // namespace

std::unique_ptr<Engine> make_host_engine(const cpu::Kernels& kernels, int threads) {
    return std::make_unique<HostEngine>(kernels, threads);
}

}  // namespace knn::tree
