#include "scan/tree/sampling.hpp"

#include <algorithm>
#include <vector>

#include "kernels/tree/heap.hpp"
#include "kernels/tree/measure.hpp"
#include "scan/tree/host_order.hpp"

namespace knn::tree {
namespace {

/// The smaller tree has one row in this many.
constexpr int thinning = 8;
constexpr int least_sample_rows = 1024;
/// More neighbours would take in much of the smaller tree.
constexpr int64_t most_sampled_k = 16;
/// A wide radius shows in a few queries, each of which measures much of the sample.
constexpr double most_haul_pairs = 0x1p16;

/// Loads the valid ones among every `stride`-th row, and returns their number.
int load_valid(HostOrder& order, RowsView rows, int stride) {
    int count = 0;
    for (int64_t row = 0; row < rows.rows; row += stride) {
        try {
            order.load(Side::train, {rows.slice({row, row + 1})}, count);
            ++count;
        } catch (const InvalidRow&) {
            // The search names it, if it is among the rows that it uses.
        }
    }
    return count;
}

/// What a query looks for: its k nearest, and every row up to a key.
struct Wanted {
    int k = 1;
    double key = -HUGE_VAL;
};

struct Count {
    int measured = 0;
    /// Up to Wanted::key.
    int within = 0;
};

/// A plain search, nearer child first, for the sake of its counts.
template <Form form>
class PairCounter {
public:
    PairCounter(const Measure& measure, const BinaryTree& tree, const double* point, Wanted wanted)
        : measure_(measure),
          tree_(tree),
          point_(point),
          wanted_key_(wanted.key),
          heap_(wanted.k, no_neighbor()) {}

    Count search() {
        std::vector<std::pair<Neighbor, int>> pending;
        const auto open = [&](int group) {
            pending.emplace_back(bound(group, 0), 2 * group);
            pending.emplace_back(bound(group, 1), 2 * group + 1);
            std::sort(pending.rbegin(), pending.rbegin() + 2);
        };
        for (open(0); !pending.empty();) {
            const auto [least, node] = pending.back();
            pending.pop_back();
            if (!(least < heap_.front()) && least.key > wanted_key_) continue;
            if (node < tree_.first_leaf) {
                open(node + 1);
            } else {
                search_leaf(node - tree_.first_leaf);
            }
        }
        return count_;
    }

private:
    [[nodiscard]] double key(const auto& add) const {
        return key_of_total(measure_.metric, total(measure_.arithmetic<form>(), measure_.columns, add));
    }

    [[nodiscard]] Neighbor bound(int group, int side) const {
        const uint32_t first_index = tree_.first_indexes[2 * group + side];
        if (first_index == no_index) return no_neighbor();
        const auto add = [&](double partial, int column) {
            return add_interval<form>(measure_, column, partial, point_[column],
                                      tree_.lows(group, column)[side], tree_.highs(group, column)[side]);
        };
        return {key(add), first_index};
    }

    void search_leaf(int leaf) {
        for (int i = 0; i < tree_.rows_in(leaf); ++i) {
            const auto add = [&](double partial, int column) {
                return add_value<form>(measure_, column, partial, point_[column],
                                       tree_.values(leaf, column)[i]);
            };
            const Neighbor entry{key(add), tree_.indexes[leaf * BinaryTree::leaf_rows + i]};
            if (entry < heap_.front()) Heap{heap_.data(), std::ssize(heap_)}.replace_top(entry);
            if (entry.key <= wanted_key_) ++count_.within;
        }
        count_.measured += tree_.rows_in(leaf);
    }

    const Measure& measure_;
    const BinaryTree& tree_;
    const double* point_;
    double wanted_key_;
    std::vector<Neighbor> heap_;
    Count count_;
};

struct Trial {
    int rows = 0;
    double pairs_per_query = 0;
    /// Up to Wanted::key, less one, which may be the query itself.
    double within_per_query = 0;
};

/// It takes no more queries once it has measured `most_pairs`.
Trial try_tree(const Shape& shape, RowsView train, int stride, const HostOrder& queries, int query_count,
               Wanted wanted, double most_pairs = HUGE_VAL) {
    const Question& question = shape.question;
    HostOrder rows(question, shape.columns, train.rows, 1);
    const Span span{.rows = load_valid(rows, train, stride)};
    if (span.rows == 0) return {};
    const HostSlots<BinaryTree> slots(shape.columns, round_up(span.rows, BinaryTree::group_rows));
    const BinaryTree tree = slots.at(span);
    rows.build(tree);

    const Measure measure = Measure::on_host(question, shape.columns);
    double pairs = 0;
    double within = 0;
    int query = 0;
    for (; query < query_count && pairs < most_pairs; ++query) {
        const double* point = queries.point(query);
        const Count count = question.is_periodic()
                                ? PairCounter<Form::periodic>(measure, tree, point, wanted).search()
                                : PairCounter<Form::general>(measure, tree, point, wanted).search();
        pairs += count.measured;
        within += std::max(count.within - 1, 0);
    }
    return {span.rows, pairs / query, within / query};
}

}  // namespace

double widest_reach(const Shape& shape) {
    return std::ldexp(static_cast<double>(shape.question.k + 16),
                      static_cast<int>(std::min<int64_t>(shape.columns, 40)));
}

Reach sample_reach(const Shape& shape, RowsView train, RowsView queries, bool hides_latency) {
    const Reach unsampled = shape.columns <= 6 ? Reach{widest_reach(shape), 0} : Reach{};
    HostOrder points(shape.question, shape.columns, queries.rows, 1);
    const int count = load_valid(points, queries, 1);
    if (count == 0 || train.rows < least_sample_rows) return unsampled;

    // The sample's search leaves out no row, so a query of a self-join may find itself.
    const int64_t listed = shape.question.k + (shape.question.exclude_self ? 1 : 0);
    const auto k = static_cast<int>(std::min(listed, most_sampled_k));
    const Trial large = try_tree(shape, train, 1, points, count, {k});
    const Trial small = try_tree(shape, train, thinning, points, count, {k});
    if (large.rows < least_sample_rows || small.rows == 0) return unsampled;

    // The work levels off in larger trees, and the sooner the more slowly it grows here. The two curves are
    // fitted to uniform and normal rows of 7 to 14 columns, on a GPU and on the CPU.
    const double slope =
        std::clamp(std::log(large.pairs_per_query / small.pairs_per_query) / std::log(thinning), 0.0, 1.0);
    const double growth = hides_latency ? std::lerp(std::pow(slope, 16), slope, 0.37) : slope * slope;
    // Where the work has levelled off it is nearly proportional to k, and where all rows are measured,
    // constant.
    const double more_neighbors = std::pow(static_cast<double>(listed) / k, 0.7 * (1 - growth));
    return {large.pairs_per_query * more_neighbors / std::pow(large.rows, growth), growth};
}

Haul sample_haul(const Shape& shape, RowsView train, RowsView queries) {
    HostOrder points(shape.question, shape.columns, queries.rows, 1);
    const int count = load_valid(points, queries, 1);
    if (count == 0 || !shape.collected_key) return {};
    const Trial trial =
        try_tree(shape, train, 1, points, count, {.key = *shape.collected_key}, most_haul_pairs);
    if (trial.rows == 0) return {};
    return {trial.within_per_query / trial.rows, trial.pairs_per_query / trial.rows};
}

}  // namespace knn::tree
