#include "backend/tree/sampling.hpp"

#include <algorithm>
#include <climits>
#include <vector>

#include "backend/tree/host_order.hpp"
#include "backend/tree/walk.hpp"

namespace knn::tree {
namespace {

/// The smaller tree has one row in this many.
constexpr int thinning = 8;
constexpr int least_sample_rows = 1024;
/// More neighbours would take in much of the smaller tree.
constexpr int64_t most_sampled_k = 16;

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

struct Trial {
    int rows = 0;
    double pairs_per_query = 0;
};

Trial try_tree(const Shape& shape, RowsView train, int stride, const HostOrder& queries, int query_count,
               int k) {
    const Question& question = shape.question;
    HostOrder rows(question, shape.columns, train.rows, 1);
    const Span span{.rows = load_valid(rows, train, stride)};
    if (span.rows == 0) return {};
    const HostSlots<BinaryTree> slots(shape.columns, round_up(span.rows, BinaryTree::group_rows));
    const BinaryTree tree = slots.at(span);
    rows.build(tree);

    const Measure measure = Measure::on_host(question, shape.columns);
    double pairs = 0;
    for (int query = 0; query < query_count; ++query) {
        std::vector<Neighbor> list(k, no_neighbor());
        const Seeker seeker{queries.point(query), no_neighbor(), -1, {list.data(), 1}, k};
        pairs += question.is_periodic()
                     ? Walker<Form::periodic, any_width>(measure, tree, seeker, {}).advance(UINT_MAX).pairs
                     : Walker<Form::general, any_width>(measure, tree, seeker, {}).advance(UINT_MAX).pairs;
    }
    return {span.rows, pairs / query_count};
}

}  // namespace

double widest_reach(const Shape& shape) {
    return std::ldexp(static_cast<double>(shape.question.k + 16),
                      static_cast<int>(std::min<int64_t>(shape.columns, 40)));
}

Reach sample_reach(const Shape& shape, RowsView train, RowsView queries) {
    const Reach unsampled = shape.columns <= 6 ? Reach{widest_reach(shape), 0} : Reach{};
    HostOrder points(shape.question, shape.columns, queries.rows, 1);
    const int count = load_valid(points, queries, 1);
    if (count == 0 || train.rows < least_sample_rows) return unsampled;

    const auto k = static_cast<int>(std::min(shape.question.k, most_sampled_k));
    const Trial large = try_tree(shape, train, 1, points, count, k);
    const Trial small = try_tree(shape, train, thinning, points, count, k);
    if (large.rows < least_sample_rows || small.rows == 0) return unsampled;

    // The work levels off in larger trees, and the sooner the more slowly it grows here.
    const double slope = std::log(large.pairs_per_query / small.pairs_per_query) / std::log(thinning);
    const double growth = std::pow(std::clamp(slope, 0.0, 1.0), 2);
    // Where the work has levelled off it is nearly proportional to k, and where all rows are measured,
    // constant.
    const double more_neighbors = std::pow(static_cast<double>(shape.question.k) / k, 0.7 * (1 - growth));
    return {large.pairs_per_query * more_neighbors / std::pow(large.rows, growth), growth};
}

}  // namespace knn::tree
