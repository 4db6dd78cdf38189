#include "cluster/buckets/atlas.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/validate.hpp"
#include "kernels/tree/measure.hpp"

namespace knn {

bool Atlas::serves(Metric metric, int64_t columns) {
    return columns <= max_pruned_columns && (is_euclidean(metric) || metric == Metric::manhattan ||
                                             metric == Metric::chebyshev || metric == Metric::great_circle);
}

Atlas::Atlas(Question question, int64_t columns, int64_t buckets)
    : question_(std::move(question)),
      row_columns_(columns),
      columns_(question_.metric == Metric::great_circle ? 3 : columns),
      buckets_(buckets),
      cuts_(2 * std::bit_ceil(static_cast<uint64_t>(buckets))),
      boxes_(buckets * box_size(), HUGE_VAL) {}

bool Atlas::locate(const std::byte* row, ElementType type, Spot& spot) const {
    const std::span values(spot.point.data(), row_columns_);
    widen(row, type, values);
    if (!is_valid_row(question_.metric, values)) return false;
    if (question_.metric == Metric::great_circle)
        std::ranges::copy(point_on_sphere(values[0], values[1]), spot.point.begin());
    for (size_t column = 0; column < question_.box.size(); ++column)
        values[column] = wrapped(values[column], question_.box[column]);
    return true;
}

void Atlas::cut(std::span<const double> sample) {
    std::vector<const double*> points;
    for (size_t i = 0; i < sample.size(); i += columns_ + 1) points.push_back(&sample[i]);
    cut(root(), points);
}

void Atlas::cut(Node node, std::span<const double*> sample) {
    if (node.is_leaf() || sample.empty()) return;
    int64_t column = 0;
    double widest = 0;
    for (int64_t other = 0; other < columns_; ++other) {
        const auto [low, high] =
            std::ranges::minmax(sample, {}, [&](const double* point) { return point[other]; });
        if (high[other] - low[other] <= widest) continue;
        widest = high[other] - low[other];
        column = other;
    }
    const int64_t lower = std::ssize(sample) * node.child(false).buckets.size() / node.buckets.size();
    std::ranges::nth_element(sample, sample.begin() + lower, {},
                             [&](const double* point) { return std::pair(point[column], point[columns_]); });
    cuts_[node.index] = {column, sample[lower][column], sample[lower][columns_]};
    cut(node.child(false), sample.first(lower));
    cut(node.child(true), sample.subspan(lower));
}

int64_t Atlas::home(const Spot& spot) const {
    Node node = root();
    while (!node.is_leaf()) {
        const Cut& at = cuts_[node.index];
        const double value = spot.point.at(at.column);
        node =
            node.child(value == at.value ? static_cast<double>(spot.number) >= at.number : value > at.value);
    }
    return node.buckets.begin;
}

void Atlas::cover(int64_t bucket, const Spot& spot) {
    double* box = &boxes_[bucket * box_size()];
    const double* point = spot.point.data();
    for (int64_t column = 0; column < columns_; ++column) {
        box[column] = std::min(box[column], point[column]);
        box[columns_ + column] = std::min(box[columns_ + column], -point[column]);
    }
    box[2 * columns_] = std::min(box[2 * columns_], static_cast<double>(spot.number));
}

void Atlas::merge(const Atlas& other) {
    for (size_t i = 0; i < boxes_.size(); ++i) boxes_[i] = std::min(boxes_[i], other.boxes_[i]);
}

void Atlas::share(const Group& group) {
    group.reduce(Reduction::min, std::span(boxes_));
    fill_box(root(), std::exchange(boxes_, std::vector<double>(cuts_.size() * box_size())));
}

void Atlas::fill_box(Node node, std::span<const double> of_buckets) {
    const auto box = [&](Node of) { return std::span(boxes_).subspan(of.index * box_size(), box_size()); };
    if (node.is_leaf()) {
        std::copy_n(&of_buckets[node.buckets.begin * box_size()], box_size(), box(node).begin());
        return;
    }
    fill_box(node.child(false), of_buckets);
    fill_box(node.child(true), of_buckets);
    std::ranges::transform(box(node.child(false)), box(node.child(true)), box(node).begin(),
                           std::ranges::min);
}

Neighbor Atlas::bound(const Spot& spot, Node node) const {
    using tree::Form;
    const double* box = &boxes_[node.index * box_size()];
    if (box[2 * columns_] == HUGE_VAL) return no_neighbor();
    const auto measure = tree::Measure::on_host(question_, columns_);
    const double* point = spot.point.data();
    const auto add = [&](double partial, int column) {
        const double high = -box[columns_ + column];
        return question_.is_periodic() ? tree::add_interval<Form::periodic>(measure, column, partial,
                                                                            point[column], box[column], high)
                                       : tree::add_interval<Form::general>(measure, column, partial,
                                                                           point[column], box[column], high);
    };
    return {key_of_total(measure.metric, tree::total(measure.metric, measure.columns, add)),
            static_cast<int64_t>(box[2 * columns_])};
}

void Atlas::list_others(const Spot& spot, int64_t home, Neighbor limit, std::vector<int64_t>& found) const {
    list_others(root(), spot, home, limit, found);
}

void Atlas::list_others(Node node, const Spot& spot, int64_t home, Neighbor limit,
                        std::vector<int64_t>& found) const {
    const bool has_home = node.buckets.begin <= home && home < node.buckets.end;
    if (!has_home && !(bound(spot, node) < limit)) return;
    if (!node.is_leaf()) {
        list_others(node.child(false), spot, home, limit, found);
        list_others(node.child(true), spot, home, limit, found);
    } else if (!has_home) {
        found.push_back(node.buckets.begin);
    }
}

}  // namespace knn
