// The order of the steps on a device that builds its own trees.

#include <algorithm>
#include <bit>
#include <utility>

#include "backend/tree/executor.hpp"
#include "core/buffer.hpp"

namespace knn::tree {
namespace {

struct Arrays {
    Tally* tally;
    double* periods;
    /// Training rows or queries, as they are stored.
    std::byte* stored;

    double* train_points;
    BinaryTree slots;

    double* query_points;
    uint32_t* query_order;
    Neighbor* limits;
    Neighbor* lists;
    Cursor* cursors;

    /// For either side in turn.
    SortArrays sort;
    Cut* cuts;
};

/// Two keys, two indexes, the sort's own space and a share of a Cut.
constexpr int64_t ordering_bytes_per_row = 24 + Executor::sort_bytes_per_row + 1;
static_assert(sizeof(Cut) <= 2 * size_t{BinaryTree::leaf_rows});

class DeviceEngine final : public Engine {
public:
    explicit DeviceEngine(std::unique_ptr<Executor> executor) : device_(std::move(executor)) {}

    [[nodiscard]] std::string name() const override { return "tree"; }
    [[nodiscard]] Speeds speeds() const override { return device_->speeds(); }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        const int64_t columns = shape.columns;
        const int64_t either_bytes = columns * bytes_of<double> + ordering_bytes_per_row;
        return {.device_fixed_bytes = device_->overhead_bytes() + Executor::sort_fixed_bytes + kibibyte +
                                      columns * bytes_of<double> + stored_bytes(columns),
                .device_bytes_per_query = either_bytes + bytes_of<uint32_t> + bytes_of<Cursor> +
                                          (shape.question.k + 1) * bytes_of<Neighbor>,
                .device_bytes_per_row = either_bytes + BinaryTree::bytes_per_slot(columns),
                .device_row_multiple = BinaryTree::group_rows};
    }

    void configure(const Shape& shape, const Sizes& sizes, int64_t tree_rows) override {
        question_ = shape.question;
        columns_ = static_cast<int>(shape.columns);
        k_ = static_cast<int>(question_.k);
        device_->select();
        allocate(sizes, tree_rows);
        tally_ = {};
        device_->copy(arrays_.tally, &tally_, sizeof tally_);
        device_->copy(arrays_.periods, question_.box.data(), std::ssize(question_.box) * bytes_of<double>);
        device_->wait();
    }

    void release() override { device_->release(); }

    void stage(Span span, Chunk chunk) override {
        load_points(Side::train, chunk, arrays_.train_points + (chunk.first_row - span.first_row) * columns_);
    }

    void build(Span span) override {
        const BinaryTree tree = arrays_.slots.at(span);
        const uint32_t* order = sort(arrays_.train_points, span.rows);
        run(FillLeaves{tree, arrays_.train_points, order},
            {0, int64_t{tree.nodes - tree.first_leaf} * columns_}, BinaryTree::leaf_rows);
        for_inner_levels(tree, [&](int64_t first, int64_t end) {
            run(FillNodes{tree}, {first * columns_, end * columns_}, 4);
        });
    }

    void load(Batch batch) override {
        device_->select();
        load_points(Side::query, {batch.rows, batch.first_row}, arrays_.query_points);
        device_->copy(arrays_.query_order, sort(arrays_.query_points, static_cast<int>(batch.rows.rows)),
                      batch.rows.rows * bytes_of<uint32_t>);
    }

    void begin(const ScanRequest& request) override {
        request_ = &request;
        device_->select();
        device_->copy(arrays_.limits, request.limits.data(), std::ssize(request.limits) * bytes_of<Neighbor>);
        run(ClearLists{arrays_.lists}, {0, std::ssize(request.lists)}, 2);
    }

    int64_t search(Span span, const Watcher& watcher) override {
        Advance step{.measure = {question_.metric, columns_, periods()},
                     .tree = arrays_.slots.at(span),
                     .points = arrays_.query_points,
                     .order = arrays_.query_order,
                     .limits = request_->limits.empty() ? nullptr : arrays_.limits,
                     .first_self_row = question_.exclude_self ? request_->batch.first_row : -1,
                     .k = k_,
                     .lists = arrays_.lists,
                     .cursors = arrays_.cursors,
                     .steps = steps_per_launch(columns_)};
        const int64_t queries = request_->batch.rows.rows;
        const int64_t part_queries =
            items_per_launch(static_cast<double>(step.steps) * std::max(columns_, 4));
        const unsigned long long earlier_pairs = tally_.pairs;
        bool is_wanted = true;
        for (int64_t first = 0; first < queries && is_wanted; first += part_queries) {
            const RowRange part{first, std::min(first + part_queries, queries)};
            step.is_start = true;
            for (int64_t left = part.size(); left > 0 && is_wanted; step.is_start = false) {
                const unsigned long long earlier_unfinished = tally_.unfinished;
                device_->advance(step, part, arrays_.tally);
                read_tally();
                const auto unfinished = static_cast<int64_t>(tally_.unfinished - earlier_unfinished);
                is_wanted = watcher(std::exchange(left, unfinished) - unfinished);
            }
        }
        return static_cast<int64_t>(tally_.pairs - earlier_pairs);
    }

    void finish() override {
        // Taking one entry off a heap costs as many steps as the heap is deep.
        const int depth = std::bit_width(static_cast<unsigned>(k_));
        const int entries = std::min(k_, static_cast<int>(steps_per_launch(1)) / depth);
        const int64_t queries = request_->batch.rows.rows;
        const int64_t part_queries = items_per_launch(4.0 * entries * depth);
        for (int size = k_; size > 0; size -= entries) {
            for (int64_t first = 0; first < queries; first += part_queries) {
                device_->sort_lists({k_, arrays_.lists, size, std::max(size - entries, 0)},
                                    {first, std::min(first + part_queries, queries)});
            }
        }
        device_->copy(request_->lists.data(), arrays_.lists,
                      std::ssize(request_->lists) * bytes_of<Neighbor>);
        device_->wait();
    }

    void quiesce() noexcept override { device_->quiesce(); }
    double take_longest_launch_seconds() override { return device_->take_longest_launch_seconds(); }

private:
    /// Rows arrive in pieces of this size, which holds one of any type.
    static int64_t stored_bytes(int64_t columns) {
        return std::max(4 * mebibyte, columns * bytes_of<double>);
    }

    [[nodiscard]] const double* periods() const {
        return question_.is_periodic() ? arrays_.periods : nullptr;
    }

    [[nodiscard]] int64_t items_per_launch(double values_per_item) const {
        return static_cast<int64_t>(std::clamp(device_->values_per_launch() / values_per_item, 1.0, 0x1p30));
    }

    void allocate(const Sizes& sizes, int64_t tree_rows) {
        const int64_t sorted_rows = std::max(tree_rows, sizes.batch_rows);
        const int64_t nodes = BinaryTree::nodes_of_slots(sizes.device_rows);
        const int64_t space_bytes = device_->sort_space_bytes(static_cast<int>(sorted_rows));
        arrays_.slots.columns = columns_;
        arrays_.sort.space_bytes = space_bytes;
        device_->lay_out([&](const Executor::Allocate& allocate_bytes) {
            const auto make = [&]<typename T>(T*& array, int64_t count) {
                array = static_cast<T*>(allocate_bytes(count * bytes_of<T>));
            };
            make(arrays_.tally, 1);
            make(arrays_.periods, columns_);
            make(arrays_.stored, stored_bytes(columns_));
            make(arrays_.train_points, tree_rows * columns_);
            make(arrays_.slots.points, sizes.device_rows * columns_);
            make(arrays_.slots.indexes, sizes.device_rows);
            make(arrays_.slots.boxes, nodes * 2 * columns_);
            make(arrays_.slots.first_indexes, nodes);
            make(arrays_.query_points, sizes.batch_rows * columns_);
            make(arrays_.query_order, sizes.batch_rows);
            make(arrays_.limits, sizes.batch_rows);
            make(arrays_.lists, sizes.batch_rows * k_);
            make(arrays_.cursors, sizes.batch_rows);
            for (uint64_t*& keys : arrays_.sort.keys) make(keys, sorted_rows);
            for (uint32_t*& values : arrays_.sort.values) make(values, sorted_rows);
            make(arrays_.sort.space, space_bytes);
            make(arrays_.cuts, divide_up(sorted_rows, 2 * BinaryTree::leaf_rows));
        });
    }

    /// An item reads about `values` from places all over memory, which is many times slower than a walk.
    void run(const Step& step, RowRange items, double values) {
        const int64_t most = items_per_launch(16 * values);
        for (int64_t first = items.begin; first < items.end; first += most)
            device_->run(step, {first, std::min(first + most, items.end)});
    }

    /// Waits for all work.
    void read_tally() {
        device_->copy(&tally_, arrays_.tally, sizeof tally_);
        device_->wait();
    }

    void load_points(Side side, Chunk chunk, double* points) {
        const int64_t piece_rows = stored_bytes(columns_) / chunk.rows.row_bytes();
        for (int64_t first = 0; first < chunk.rows.rows; first += piece_rows) {
            RowsView piece = chunk.rows.slice({first, std::min(first + piece_rows, chunk.rows.rows)});
            device_->copy(arrays_.stored, piece.data, piece.bytes());
            piece.data = arrays_.stored;
            run(LoadValues{piece, chunk.first_row + first, periods(), points + first * columns_,
                           arrays_.tally},
                {0, piece.rows * columns_}, 1);
        }
        if (question_.metric == Metric::cosine)
            run(Normalise{columns_, chunk.first_row, points, arrays_.tally}, {0, chunk.rows.rows}, columns_);
        read_tally();
        if (tally_.first_invalid_row != all_valid)
            throw InvalidRow(side, static_cast<int64_t>(tally_.first_invalid_row));
    }

    /// Returns the order, which lasts until the next call.
    const uint32_t* sort(const double* points, int rows) {
        SortArrays& arrays = arrays_.sort;
        run(StartOrder{arrays.values[0]}, {0, rows}, 1);
        for (int64_t stretch = top_stretch(rows, BinaryTree::leaf_rows); stretch > BinaryTree::leaf_rows;
             stretch /= 2) {
            const int64_t stretches = divide_up(rows, stretch);
            const Level level{points,
                              columns_,
                              rows,
                              arrays.values[0],
                              std::countr_zero(static_cast<uint64_t>(stretch)),
                              arrays_.cuts};
            run(ChooseCuts{level}, {0, stretches}, 64);
            run(MakeKeys{level, arrays.keys[0]}, {0, rows}, 1);
            device_->sort_pairs(arrays, rows,
                                32 + static_cast<int>(std::bit_width(static_cast<uint64_t>(stretches - 1))));
            std::swap(arrays.values[0], arrays.values[1]);
        }
        return arrays.values[0];
    }

    std::unique_ptr<Executor> device_;
    Question question_;
    int columns_ = 0;
    int k_ = 0;
    Arrays arrays_{};
    /// The device's, as last read. Its counts only grow.
    Tally tally_;
    const ScanRequest* request_ = nullptr;
};

}  // namespace

std::unique_ptr<Engine> make_device_engine(std::unique_ptr<Executor> executor) {
    return std::make_unique<DeviceEngine>(std::move(executor));
}

}  // namespace knn::tree
