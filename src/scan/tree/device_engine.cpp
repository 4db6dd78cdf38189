// The order of the steps on a device that builds its own trees.

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "core/buffer.hpp"
#include "scan/tree/device_gathering.hpp"

namespace knn::tree {
namespace {

struct Arrays {
    Tally* tally;
    double* periods;
    /// Training rows or queries, as they are stored.
    std::byte* stored;

    double* train_points;
    WarpTree slots;

    double* query_points;
    uint32_t* query_order;
    int32_t* query_groups;
    Neighbor* limits;
    Neighbor* lists;
    Cursor* cursors;

    /// For either side in turn. During the search of a tree they are free for what belongs to its rows.
    SortArrays sort;
    Cut* cuts;
};

/// Two keys, two indexes, the sort's own space and a share of a Cut.
constexpr int64_t ordering_bytes_per_row = 24 + Executor::sort_bytes_per_row + 1;
static_assert(sizeof(Cut) <= 2 * size_t{WarpTree::leaf_rows});

/// What a walk may read in one launch: enough for most queries in few columns, and at most a few milliseconds
/// for a warp that misses every cache.
constexpr double least_walk_values = 0x1p16;
constexpr double most_walk_values = 0x1p19;

/// Consecutive positions in the queries' order, which one launch takes.
struct Lot {
    RowRange queries;
    int64_t unfinished;
};

class DeviceEngine final : public Engine {
public:
    explicit DeviceEngine(std::unique_ptr<Executor> executor) : device_(std::move(executor)) {}

    [[nodiscard]] std::string name() const override { return "tree"; }
    [[nodiscard]] Speeds speeds() const override { return device_->speeds(); }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        const int64_t columns = shape.columns;
        const int64_t either_bytes = columns * bytes_of<double> + ordering_bytes_per_row;
        return {.device_fixed_bytes = device_->overhead_bytes() + Executor::sort_fixed_bytes + 2 * kibibyte +
                                      period_count(columns) * bytes_of<double> + stored_bytes(columns),
                .device_bytes_per_query = either_bytes + 2 * bytes_of<uint32_t> + bytes_of<Cursor> +
                                          (shape.question.k + 1) * bytes_of<Neighbor>,
                .device_bytes_per_row = either_bytes + WarpTree::bytes_per_slot(columns),
                .device_row_multiple = WarpTree::group_rows};
    }

    void configure(const Shape& shape, const Sizes& sizes, int64_t tree_rows) override {
        question_ = shape.question;
        columns_ = static_cast<int>(shape.columns);
        tree_rows_ = tree_rows;
        release();
        device_->select();
        allocate_trees(sizes);
        std::vector<double> periods = question_.box;
        periods.resize(period_count(columns_));
        device_->copy(arrays_.periods, periods.data(), std::ssize(periods) * bytes_of<double>);
        device_->wait();
    }

    void ask(const Shape& shape, int64_t batch_rows) override {
        question_ = shape.question;
        is_gathering_ = shape.aim != Aim::nearest;
        device_->select();
        if (question_.k != k_ || batch_rows > batch_rows_) {
            batch_rows_ = 0;
            k_ = static_cast<int>(question_.k);
            part_queries_ = choose_part_queries();
            allocate_batch(batch_rows);
            batch_rows_ = batch_rows;
        }
        tally_ = {};
        device_->copy(arrays_.tally, &tally_, sizeof tally_);
    }

    void release() override {
        batch_rows_ = 0;
        device_->release();
    }

    void stage(Span span, Chunk chunk) override {
        load_points(Side::train, chunk, arrays_.train_points + (chunk.first_row - span.first_row) * columns_);
    }

    void build(Span span) override {
        const WarpTree tree = arrays_.slots.at(span);
        const uint32_t* order = sort(arrays_.train_points, span.rows, max_rows, WarpTree::leaf_rows);
        run(FillLeaves{tree, arrays_.train_points, order},
            {0, int64_t{tree.nodes - tree.first_leaf} * columns_}, WarpTree::leaf_rows);
        for_inner_levels(tree, [&](int64_t first, int64_t end) {
            run(FillNodes{tree}, {first * columns_, end * columns_}, WarpTree::fan);
        });
    }

    void load(Batch batch) override {
        device_->select();
        load_points(Side::query, {batch.rows, batch.first_row}, arrays_.query_points);
        // Queries that run together should open the same leaves. In few columns they open too few to matter.
        // A gathering has a query in each thread, and a warp goes wherever any of them does.
        const int64_t together = is_gathering_ ? warp_lanes : columns_ <= 4 ? part_queries_ : 256;
        const uint32_t* order = sort(arrays_.query_points, static_cast<int>(batch.rows.rows),
                                     is_gathering_ ? max_rows : part_queries_, together);
        device_->copy(arrays_.query_order, order, batch.rows.rows * bytes_of<uint32_t>);
    }

    void begin(const ScanRequest& request) override {
        request_ = &request;
        is_delivered_ = is_gathering_;
        device_->select();
        device_->copy(arrays_.limits, request.limits.data(), std::ssize(request.limits) * bytes_of<Neighbor>);
        if (question_.grouping != Grouping::any)
            device_->copy(arrays_.query_groups, request.query_groups,
                          request.batch.rows.rows * bytes_of<int32_t>);
        if (!is_gathering_) run(ClearLists{arrays_.lists}, {0, std::ssize(request.lists)}, 2);
    }

    void search(Span span, bool is_last, const Watcher& watcher) override {
        if (is_gathering_) return gather(span, watcher);
        Advance step{.measure = {question_.metric, columns_, periods()},
                     .tree = arrays_.slots.at(span),
                     .points = arrays_.query_points,
                     .order = arrays_.query_order,
                     .limits = request_->limits.empty() ? nullptr : arrays_.limits,
                     .admission = admission_for(span),
                     .k = k_,
                     .lists = arrays_.lists,
                     .cursors = arrays_.cursors};
        const int64_t queries = request_->batch.rows.rows;
        for (int64_t first = 0; first < queries;) {
            std::vector<Lot> lots;
            for (; first < queries && lots.size() < most_lots; first += part_queries_) {
                const RowRange part{first, std::min(first + part_queries_, queries)};
                lots.push_back({part, part.size()});
            }
            for (step.is_start = true; !lots.empty(); step.is_start = false) {
                const int64_t earlier = count_unfinished(lots);
                const int64_t pairs = advance(step, lots, is_last);
                if (!watcher(earlier - count_unfinished(lots), pairs)) return;
            }
        }
        is_delivered_ = is_last;
    }

    void finish() override {
        if (!is_delivered_) deliver({0, request_->batch.rows.rows});
        device_->wait();
    }

    void quiesce() noexcept override { device_->quiesce(); }
    double take_longest_launch_seconds() override { return device_->take_longest_launch_seconds(); }

private:
    /// Rows arrive in pieces of this size, which holds one of any type.
    static int64_t stored_bytes(int64_t columns) {
        return std::max(4 * mebibyte, columns * bytes_of<double>);
    }

    static int64_t period_count(int64_t columns) { return std::max<int64_t>(columns, most_padded_columns); }

    [[nodiscard]] const double* periods() const {
        return question_.is_periodic() ? arrays_.periods : nullptr;
    }

    [[nodiscard]] int64_t items_per_launch(double values_per_item) const {
        return static_cast<int64_t>(std::clamp(device_->values_per_launch() / values_per_item, 1.0, 0x1p30));
    }

    [[nodiscard]] double leaf_values() const { return WarpTree::leaf_rows * std::max(columns_, 4); }

    /// A batch is walked in parts of consecutive queries, and one's lists travel while the next is walked.
    [[nodiscard]] int64_t choose_part_queries() const {
        const int64_t soon_delivered = std::max<int64_t>(32 * mebibyte / bytes_of<Neighbor> / k_, 4096);
        const int64_t in_one_launch = items_per_launch(std::max(least_walk_values, leaf_values()));
        return static_cast<int64_t>(
            std::bit_floor(static_cast<uint64_t>(std::clamp<int64_t>(in_one_launch, 256, soon_delivered))));
    }

    /// The fewer queries are unfinished, the further each goes in a launch.
    [[nodiscard]] unsigned steps_for(int64_t queries) const {
        const double values =
            std::min(device_->values_per_launch() / static_cast<double>(queries), most_walk_values);
        return static_cast<unsigned>(std::ceil(values / leaf_values()));
    }

    /// It uploads the span's groups.
    Admission admission_for(Span span) {
        auto* groups = reinterpret_cast<int32_t*>(arrays_.sort.values[1]);
        Admission admission = question_.admission(request_->batch.first_row, arrays_.query_groups, groups);
        admission.first_grouped_row = span.first_row;
        if (admission.is_grouped())
            device_->copy(groups, request_->row_groups + span.first_row, span.rows * bytes_of<int32_t>);
        return admission;
    }

    void gather(Span span, const Watcher& watcher) {
        const DeviceGathering gathering{
            *device_,
            *request_,
            watcher,
            arrays_.slots.at(span),
            {question_.metric, columns_, periods()},
            admission_for(span),
            arrays_.query_points,
            arrays_.query_order,
            arrays_.tally,
            {reinterpret_cast<Pair*>(arrays_.lists), static_cast<size_t>(list_entries(batch_rows_))},
            reinterpret_cast<Trail*>(arrays_.sort.keys[1]),
            reinterpret_cast<uint8_t*>(arrays_.sort.keys[0]),
            arrays_.sort.values[0],
            arrays_.sort.values[1],
            part_queries_,
            [this](int64_t queries) { return steps_for(queries); }};
        gathering.run();
    }

    /// With room for a leaf's pairs.
    [[nodiscard]] int64_t list_entries(int64_t queries) const {
        return std::max<int64_t>(queries * k_, WarpTree::leaf_rows);
    }

    static int64_t count_unfinished(const std::vector<Lot>& lots) {
        int64_t count = 0;
        for (const Lot& lot : lots) count += lot.unfinished;
        return count;
    }

    /// Launches every lot once, and leaves those that are unfinished. Returns the pairs that they measured.
    int64_t advance(Advance step, std::vector<Lot>& lots, bool is_last) {
        for (size_t i = 0; i < lots.size(); ++i) {
            step.steps = steps_for(lots[i].unfinished);
            device_->advance(step, lots[i].queries, &arrays_.tally->efforts[i]);
            // One launch is usually enough, and waiting to hear so would leave the link idle.
            if (is_last && step.is_start) deliver(lots[i].queries);
        }
        const Tally earlier = tally_;
        read_tally();

        int64_t pairs = 0;
        std::vector<Lot> left;
        for (size_t i = 0; i < lots.size(); ++i) {
            pairs += static_cast<int64_t>(tally_.efforts[i].pairs - earlier.efforts[i].pairs);
            const Lot lot{lots[i].queries,
                          static_cast<int64_t>(tally_.efforts[i].unfinished - earlier.efforts[i].unfinished)};
            if (lot.unfinished == 0) {
                if (is_last && !step.is_start) deliver(lot.queries);
            } else if (!left.empty() && left.back().queries.end == lot.queries.begin &&
                       left.back().unfinished + lot.unfinished <= part_queries_) {
                left.back() = {{left.back().queries.begin, lot.queries.end},
                               left.back().unfinished + lot.unfinished};
            } else {
                left.push_back(lot);
            }
        }
        lots = std::move(left);
        return pairs;
    }

    /// The positions must be whole parts, which no query leaves.
    void deliver(RowRange queries) {
        device_->download(request_->lists.data() + queries.begin * k_, arrays_.lists + queries.begin * k_,
                          queries.size() * k_ * bytes_of<Neighbor>);
    }

    /// Calls list(make), where make(array, count) allocates one of that side's.
    void allocate(Side side, const auto& list) {
        device_->lay_out(side, [&](const Executor::Allocate& allocate_bytes) {
            list([&]<typename T>(T*& array, int64_t count) {
                array = static_cast<T*>(allocate_bytes(count * bytes_of<T>));
            });
        });
    }

    void allocate_trees(const Sizes& sizes) {
        const int64_t nodes = WarpTree::nodes_of_slots(sizes.device_rows);
        arrays_.slots.columns = columns_;
        allocate(Side::train, [&](const auto& make) {
            make(arrays_.tally, 1);
            make(arrays_.periods, period_count(columns_));
            make(arrays_.stored, stored_bytes(columns_));
            make(arrays_.train_points, tree_rows_ * columns_);
            make(arrays_.slots.points, sizes.device_rows * columns_);
            make(arrays_.slots.indexes, sizes.device_rows);
            make(arrays_.slots.boxes, nodes * 2 * columns_);
            make(arrays_.slots.first_indexes, nodes);
        });
    }

    void allocate_batch(int64_t batch_rows) {
        const int64_t sorted_rows = std::max(tree_rows_, batch_rows);
        const int64_t space_bytes = device_->sort_space_bytes(static_cast<int>(sorted_rows));
        arrays_.sort.space_bytes = space_bytes;
        allocate(Side::query, [&](const auto& make) {
            make(arrays_.query_points, batch_rows * columns_);
            make(arrays_.query_order, batch_rows);
            make(arrays_.query_groups, batch_rows);
            make(arrays_.limits, batch_rows);
            make(arrays_.lists, list_entries(batch_rows));
            make(arrays_.cursors, batch_rows);
            for (uint64_t*& keys : arrays_.sort.keys) make(keys, sorted_rows);
            for (uint32_t*& values : arrays_.sort.values) make(values, sorted_rows);
            make(arrays_.sort.space, space_bytes);
            make(arrays_.cuts, divide_up(sorted_rows, 2 * WarpTree::leaf_rows));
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

    /// Cuts stretches of `longest` positions down to ones of `shortest`; no row leaves the former. Returns
    /// the order, which lasts until the next call.
    const uint32_t* sort(const double* points, int rows, int64_t longest, int64_t shortest) {
        SortArrays& arrays = arrays_.sort;
        run(StartOrder{arrays.values[0]}, {0, rows}, 1);
        for (int64_t stretch = std::min(top_stretch(rows, WarpTree::leaf_rows), longest); stretch > shortest;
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
            device_->sort_pairs(
                arrays, rows,
                level.rank_bits() + static_cast<int>(std::bit_width(static_cast<uint64_t>(stretches - 1))));
            std::swap(arrays.values[0], arrays.values[1]);
        }
        return arrays.values[0];
    }

    std::unique_ptr<Executor> device_;
    Question question_;
    int columns_ = 0;
    int k_ = 0;
    int64_t tree_rows_ = 0;
    /// What there is room for.
    int64_t batch_rows_ = 0;
    /// A power of two.
    int64_t part_queries_ = 1;
    Arrays arrays_{};
    /// The device's, as last read. Its counts only grow.
    Tally tally_;
    const ScanRequest* request_ = nullptr;
    /// The lists are in the request, or on their way.
    bool is_delivered_ = false;
    bool is_gathering_ = false;
};

}  // namespace

std::unique_ptr<Engine> make_device_engine(std::unique_ptr<Executor> executor) {
    return std::make_unique<DeviceEngine>(std::move(executor));
}

}  // namespace knn::tree
