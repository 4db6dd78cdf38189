#include "backends/opencl/tree_engine.hpp"

#include <array>

#include "kernels/opencl/text.hpp"
#include "kernels/tree/heap.hpp"
#include "scan/tree/host_order.hpp"

namespace knn::opencl {
namespace {

using tree::BinaryTree;
using tree::HostOrder;
using tree::Span;

/// As Launch in kernels/opencl/tree.cl.
struct WalkLaunch {
    int64_t first_slot = 0;
    int64_t first_node = 0;
    int64_t first_row = 0;
    int64_t first_own_row = -1;
    int rows = 0;
    int first_leaf = 0;
    int metric = 0;
    int columns = 0;
    int is_periodic = 0;
    int k = 0;
    int has_limits = 0;
    int first_position = 0;
    int count = 0;
    int is_start = 0;
    unsigned steps = 0;
    int padding = 0;
};
static_assert(sizeof(WalkLaunch) == 80);

/// Of a Cursor in kernels/opencl/tree.cl.
constexpr int64_t cursor_bytes = 12;

/// What a launch cost. A step is a row, a box or a move in a heap.
struct WalkEffort {
    unsigned pairs = 0;
    unsigned steps = 0;
    unsigned unfinished = 0;
};

/// In the order of the kernels' arguments.
struct WalkBuffers {
    Memory points;
    Memory indexes;
    Memory boxes;
    Memory first_indexes;
    Memory periods;
    Memory queries;
    Memory order;
    Memory limits;
    Memory lists;
    Memory cursors;
    Memory effort;

    [[nodiscard]] std::array<cl_mem, 11> all() const {
        return {points.get(), indexes.get(), boxes.get(), first_indexes.get(), periods.get(), queries.get(),
                order.get(),  limits.get(),  lists.get(), cursors.get(),       effort.get()};
    }
};

class WalkingEngine final : public tree::Engine {
public:
    WalkingEngine(Channel& channel, int group_items, int threads)
        : channel_(channel), group_items_(group_items), threads_(threads) {}

    [[nodiscard]] std::string name() const override { return "tree"; }

    [[nodiscard]] bool serves(const Shape& shape) const override {
        return shape.aim == Aim::nearest && shape.question.grouping == Grouping::any &&
               shape.question.metric != Metric::great_circle;
    }

    [[nodiscard]] tree::Speeds speeds() const override {
        // Fitted to PoCL, and to an H200. There a long walk ends with few work-items, which wait for memory,
        // whereas most moves in a heap come early, while all are busy.
        const double units = channel_.compute_units();
        const double value_seconds = (channel_.is_processor() ? 1.2e-8 : 3.5e-8) / units;
        const double heap_seconds = (channel_.is_processor() ? 1.2e-6 : 2e-7) / units;
        return {tree::host_ordering_seconds(threads_), heap_seconds + 3e-8 / threads_, value_seconds};
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        const int64_t ordered_bytes = HostOrder::bytes_per_row(shape.columns);
        const int64_t slot_bytes = BinaryTree::bytes_per_slot(shape.columns);
        return {.host_fixed_bytes = HostOrder::fixed_bytes(shape.columns, threads_),
                .host_bytes_per_query = ordered_bytes,
                .host_bytes_per_row = ordered_bytes + slot_bytes,
                .device_fixed_bytes = kibibyte + shape.columns * bytes_of<double>,
                .device_bytes_per_query =
                    ordered_bytes + cursor_bytes + (shape.question.k + 1) * bytes_of<Neighbor>,
                .device_bytes_per_row = slot_bytes,
                .device_row_multiple = BinaryTree::group_rows};
    }

    void configure(const Shape& shape, const Sizes& sizes, int64_t tree_rows) override {
        release();
        question_ = shape.question;
        columns_ = shape.columns;
        built_ = {columns_, tree_rows};
        train_ = {question_, columns_, tree_rows, threads_};
        allocate_trees(sizes);
        upload(buffers_.periods, 0, question_.box.data(), std::ssize(question_.box));
        sizer_ = LaunchSizer(first_work);
    }

    void ask(const Shape& shape, int64_t batch_rows) override {
        question_ = shape.question;
        if (buffers_.lists && std::pair(question_.k, batch_rows) == batch_size_) return;
        for (Memory* memory :
             {&buffers_.lists, &buffers_.queries, &buffers_.order, &buffers_.limits, &buffers_.cursors})
            *memory = {};
        batch_size_ = {};
        queries_ = {question_, columns_, batch_rows, threads_};
        buffers_.queries = channel_.make_buffer(batch_rows * columns_ * bytes_of<double>);
        buffers_.order = channel_.make_buffer(batch_rows * bytes_of<uint64_t>);
        buffers_.limits = channel_.make_buffer(batch_rows * bytes_of<Neighbor>);
        buffers_.cursors = channel_.make_buffer(batch_rows * cursor_bytes);
        buffers_.lists = channel_.make_buffer(batch_rows * question_.k * bytes_of<Neighbor>);
        prepare_kernel();
        batch_size_ = {question_.k, batch_rows};
    }

    void release() override {
        buffers_ = {};
        built_ = {};
        train_ = {};
        queries_ = {};
    }

    void stage(Span span, Chunk chunk) override {
        train_.load(Side::train, chunk, chunk.first_row - span.first_row);
    }

    void build(Span span) override {
        const BinaryTree tree = built_.at({.rows = span.rows});
        train_.build(tree);
        const int64_t slots = round_up(span.rows, BinaryTree::leaf_rows);
        const int64_t first_node = BinaryTree::nodes_of_slots(span.first_slot);
        upload(buffers_.points, span.first_slot * columns_, tree.points, slots * columns_);
        upload(buffers_.indexes, span.first_slot, tree.indexes, slots);
        upload(buffers_.boxes, first_node * 2 * columns_, tree.boxes, 2 * columns_ * tree.nodes);
        upload(buffers_.first_indexes, first_node, tree.first_indexes, tree.nodes);
    }

    void load(Batch batch) override {
        queries_.load(Side::query, {batch.rows, batch.first_row}, 0);
        queries_.sort(static_cast<int>(batch.rows.rows), BinaryTree::leaf_rows);
        upload(buffers_.queries, 0, queries_.point(0), batch.rows.rows * columns_);
        upload(buffers_.order, 0, queries_.entries(), batch.rows.rows);
    }

    void begin(const ScanRequest& request) override {
        request_ = &request;
        upload(buffers_.limits, 0, request.limits.data(), std::ssize(request.limits));
        fill(buffers_.lists, no_neighbor(), request.lists.size_bytes());
    }

    void search(Span span, bool /*is_last*/, const tree::Watcher& watcher) override {
        WalkLaunch launch = launch_for(span);
        const int64_t queries = request_->batch.rows.rows;
        bool is_wanted = true;
        for (; launch.first_position < queries && is_wanted; launch.first_position += launch.count) {
            launch.count =
                static_cast<int>(std::min(queries - launch.first_position, queries_per_launch(launch)));
            launch.is_start = 1;
            for (int64_t left = launch.count; left > 0 && is_wanted; launch.is_start = 0) {
                const WalkEffort effort = advance(launch);
                is_wanted = watcher(left - effort.unfinished, effort.pairs);
                left = effort.unfinished;
            }
        }
    }

    void finish() override {
        const std::span<Neighbor> lists = request_->lists;
        channel_.read_bytes(buffers_.lists.get(), 0, std::as_writable_bytes(lists));
        const int64_t k = question_.k;
        parallel_ranges(threads_, request_->batch.rows.rows, divide_up(8192, k), [&](RowRange part) {
            for (int64_t query = part.begin; query < part.end; ++query)
                tree::Heap{&lists[query * k], k}.sort();
        });
    }

    void quiesce() noexcept override { channel_.quiesce(); }
    double take_longest_launch_seconds() override { return channel_.take_longest_launch_seconds(); }

private:
    /// In steps.
    static constexpr double first_work = 1e5;

    template <typename T>
    void upload(const Memory& to, int64_t first, const T* from, int64_t count) {
        channel_.write_bytes(to.get(), first * sizeof(T), std::as_bytes(std::span(from, count)));
    }

    template <typename T>
    void fill(const Memory& memory, T pattern, size_t bytes) {
        check(cl().EnqueueFillBuffer(channel_.queue(), memory.get(), &pattern, sizeof pattern, 0, bytes, 0,
                                     nullptr, nullptr),
              "searching");
    }

    void allocate_trees(const Sizes& sizes) {
        const int64_t nodes = BinaryTree::nodes_of_slots(sizes.device_rows);
        const int64_t point_bytes = columns_ * bytes_of<double>;
        buffers_.points = channel_.make_buffer(sizes.device_rows * point_bytes);
        buffers_.indexes = channel_.make_buffer(sizes.device_rows * bytes_of<uint32_t>);
        buffers_.boxes = channel_.make_buffer(nodes * 2 * point_bytes);
        buffers_.first_indexes = channel_.make_buffer(nodes * bytes_of<uint32_t>);
        buffers_.periods = channel_.make_buffer(point_bytes);
        buffers_.effort = channel_.make_buffer(sizeof(WalkEffort));
    }

    void prepare_kernel() {
        if (!program_) {
            program_ = channel_.compile(definition("LEAF_ROWS", BinaryTree::leaf_rows) + tree_kernels);
            kernel_ = Channel::make_kernel(program_, "advance");
            group_items_ = std::min(group_items_, static_cast<int>(channel_.most_group_items(kernel_)));
        }
        cl_uint argument = 0;
        for (cl_mem memory : buffers_.all())
            check(cl().SetKernelArg(kernel_.get(), ++argument, sizeof(cl_mem), &memory), "starting");
    }

    [[nodiscard]] WalkLaunch launch_for(Span span) const {
        return {.first_slot = span.first_slot,
                .first_node = BinaryTree::nodes_of_slots(span.first_slot),
                .first_row = span.first_row,
                .first_own_row = request_->admission(question_).first_own_row,
                .rows = span.rows,
                .first_leaf = BinaryTree::shaped_like(span).first_leaf,
                .metric = static_cast<int>(question_.metric),
                .columns = static_cast<int>(columns_),
                .is_periodic = question_.is_periodic() ? 1 : 0,
                .k = static_cast<int>(question_.k),
                .has_limits = request_->limits.empty() ? 0 : 1,
                // A few milliseconds for a lone work-item that misses every cache.
                .steps = static_cast<unsigned>(divide_up(2048, divide_up(columns_, 4)))};
    }

    /// Fewer than fill the device would be no quicker. More could overflow the counts of a WalkEffort.
    [[nodiscard]] int64_t queries_per_launch(const WalkLaunch& launch) const {
        const double filling = static_cast<double>(channel_.compute_units()) * group_items_;
        return static_cast<int64_t>(std::min(std::max(sizer_.work() / launch.steps, filling), 0x1p20));
    }

    WalkEffort advance(const WalkLaunch& launch) {
        WalkEffort effort;
        fill(buffers_.effort, 0U, sizeof effort);
        check(cl().SetKernelArg(kernel_.get(), 0, sizeof launch, &launch), "launching a kernel");
        channel_.launch(kernel_, divide_up(launch.count, group_items_), group_items_);
        channel_.read_bytes(buffers_.effort.get(), 0, std::as_writable_bytes(std::span(&effort, 1)));
        // Later launches have few queries left, and say little of the device's rate.
        if (launch.is_start != 0) sizer_.record(effort.steps, channel_.last_launch_seconds());
        return effort;
    }

    Channel& channel_;
    int group_items_;
    int threads_;
    Program program_;
    KernelHandle kernel_;
    WalkBuffers buffers_;
    LaunchSizer sizer_{first_work};

    Question question_;
    int64_t columns_ = 0;
    /// The k and the queries that there is room for.
    std::pair<int64_t, int64_t> batch_size_;
    /// Each tree, on its way to the device.
    tree::HostSlots<BinaryTree> built_;
    HostOrder train_;
    HostOrder queries_;
    const ScanRequest* request_ = nullptr;
};

}  // namespace

std::unique_ptr<tree::Engine> make_tree_engine(Channel& channel, int group_items, int threads) {
    return std::make_unique<WalkingEngine>(channel, group_items, threads);
}

}  // namespace knn::opencl
