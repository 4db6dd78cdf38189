#include "tests/support/scenario.hpp"

#include <algorithm>
#include <numeric>

#include "core/distance.hpp"
#include "core/lens.hpp"
#include "core/validate.hpp"
#include "tests/support/probe_source.hpp"

namespace knn::test {
namespace {

/// Small whole numbers, so that many distances tie, and a radius can be one of them.
Table lattice(Metric metric, ElementType type, int64_t rows, int64_t columns, Random& random) {
    const int64_t top = columns <= 3 ? 13 : 4;
    Table table(type, rows, columns, [&](int64_t, int64_t column) {
        const auto step = static_cast<double>(random.below(top));
        if (metric == Metric::great_circle) return column == 0 ? 45 * step - 180 : 15 * step - 90;
        return step + (metric == Metric::inner_product ? -1 : 1);
    });
    // One row many times, which gives long lists and tight boxes.
    for (int64_t row = rows / 3; row < rows / 2; ++row) {
        for (int64_t column = 0; column < columns; ++column) table.set(row, column, table.at(0, column));
    }
    return table;
}

/// Each row as the distance sees it; empty where it is skipped.
std::vector<std::vector<double>> points_of(const Table& table, Metric metric) {
    const ProbeSource source(table.view());
    const Lens lens(source, metric);
    std::vector<std::vector<double>> points(table.rows());
    std::vector<std::byte> seen(lens.row_bytes());
    std::vector<double> values(table.columns());
    for (int64_t row = 0; row < table.rows(); ++row) {
        widen(table.view().row(row), table.type(), values);
        if (may_be_skipped(metric, values)) continue;
        lens.read({row, row + 1}, seen.data(), 1);
        points[row].resize(lens.columns());
        load_point(searched_metric(metric), {seen.data(), 1, lens.columns(), lens.type()}, 0, points[row]);
    }
    return points;
}

/// A distance that occurs, mostly a small one, or the number just below.
double radius_among(const std::vector<std::vector<Neighbor>>& pairs, Metric metric, Random& random) {
    const std::vector<Neighbor>& list = pairs[random.below(std::ssize(pairs))];
    if (list.empty()) return 1;
    const int64_t place =
        random.below(random.below(5) == 0 ? std::ssize(list) : std::min<int64_t>(std::ssize(list), 12));
    const double distance = distance_of_key(metric, list[place].key);
    return distance != 0 && random.below(3) == 0 ? std::nextafter(distance, -INFINITY) : distance;
}

std::span<const Neighbor> within(const std::vector<Neighbor>& list, Metric metric, double radius) {
    return {list.begin(), std::ranges::partition_point(list, [&](Neighbor entry) {
                return distance_of_key(metric, entry.key) <= radius;
            })};
}

void append(std::span<const Neighbor> list, Metric metric, Ragged& to) {
    for (const Neighbor& entry : list) {
        to.distances.push_back(distance_of_key(metric, entry.key));
        to.neighbors.push_back(stored_row(entry));
    }
    to.offsets.push_back(std::ssize(to.neighbors));
}

}  // namespace

Scenario::Scenario(uint64_t seed, bool for_trees, int64_t rows, int64_t queries) : seed_(seed) {
    Random random(seed);
    constexpr std::array metrics{Metric::euclidean, Metric::inner_product, Metric::correlation,
                                 Metric::manhattan, Metric::sqeuclidean,   Metric::chebyshev,
                                 Metric::cosine};
    metric_ = seed % 8 < metrics.size() ? metrics.at(seed % 8)
              : for_trees               ? Metric::great_circle
                                        : Metric::hamming;
    const int64_t columns = metric_ == Metric::great_circle ? 2
                            : for_trees                     ? 2 + random.below(2) + 2 * (random.below(4) / 3)
                                                            : 20;
    if (for_trees && metric_ == Metric::sqeuclidean) box_.assign(columns, 6.5);
    const ElementType type = metric_ == Metric::hamming ? ElementType::uint8 : ElementType::float32;
    skips_ = metric_ == Metric::correlation || (type != ElementType::uint8 && random.below(3) == 0);
    train_ = lattice(metric_, type, rows, columns, random);
    queries_ = lattice(metric_, type, queries, columns, random);
    const int64_t groups = std::array{2, 7, 300}.at(random.below(3));
    for (const auto& [table, labels] :
         {std::pair(&train_, &train_groups_), std::pair(&queries_, &query_groups_)}) {
        for (int64_t row = 0; row < table->rows(); ++row) {
            labels->push_back(static_cast<int32_t>(random.below(groups) - 1));
            if (skips_ && random.below(9) == 0) table->set(row, random.below(columns), NAN);
        }
    }
}

IndexOptions Scenario::options(IndexOptions base) const {
    base.metric = metric_name(metric_);
    base.box = box_;
    base.skip_invalid = skips_;
    base.copy = seed_ % 3 != 0;
    return base;
}

Rows Scenario::train(RowRange range) const {
    Rows rows = rows_in(train_.view().slice(range));
    rows.groups = train_groups_.data() + range.begin;
    return rows;
}

std::vector<std::vector<Neighbor>> Scenario::all_pairs(bool is_self_join, const SearchOptions& asked) const {
    const std::vector<std::vector<double>> points = points_of(train_, metric_);
    const std::vector<std::vector<double>> asking = is_self_join ? points : points_of(queries_, metric_);
    std::vector<std::vector<Neighbor>> pairs(asking.size());
    for (int64_t query = 0; query < std::ssize(asking); ++query) {
        for (int64_t row = 0; row < rows() && !asking[query].empty(); ++row) {
            const bool is_same = (is_self_join ? train_groups_ : query_groups_)[query] == train_groups_[row];
            if (points[row].empty() || (is_self_join && !asked.include_self && row == query)) continue;
            if (asked.group != Grouping::any && is_same != (asked.group == Grouping::same)) continue;
            pairs[query].push_back(
                {reference_key(searched_metric(metric_), asking[query], points[row], box_), row});
        }
        std::sort(pairs[query].begin(), pairs[query].end());
    }
    return pairs;
}

void Scenario::check_lists(const Index& index, const Queries& queries, RowRange own, SearchOptions asked,
                           Random& random) const {
    const std::vector<std::vector<Neighbor>> pairs = all_pairs(!queries, asked);
    std::vector<double> radii{radius_among(pairs, metric_, random), radius_among(pairs, metric_, random)};
    const double radius = radii[0];
    std::ranges::sort(radii);
    const int64_t k = 1 + random.below(20);
    const std::optional<double> cap = random.below(2) == 0 ? std::optional(radius) : std::nullopt;

    Ragged all{{0}};
    Ragged nearest;
    std::vector<int64_t> counts;
    for (const std::vector<Neighbor>& list : std::span(pairs).subspan(own.begin, own.size())) {
        append(within(list, metric_, radius), metric_, all);
        for (const double one : radii) counts.push_back(std::ssize(within(list, metric_, one)));
        std::vector<Neighbor> first(list.begin(),
                                    list.begin() + std::ssize(within(list, metric_, cap.value_or(INFINITY))));
        first.resize(k, no_neighbor());
        append(first, metric_, nearest);
    }
    const Ragged found = index.within(queries, radius, asked);
    EXPECT_EQ(found.offsets, all.offsets);
    EXPECT_TRUE(found.neighbors == all.neighbors && found.distances == all.distances);
    EXPECT_EQ(index.count(queries, radii, asked), counts);
    asked.radius = cap;
    const Neighbors kept = index.search(queries, k, asked);
    EXPECT_EQ(kept.neighbors, nearest.neighbors);
    EXPECT_EQ(kept.distances, nearest.distances);
}

void Scenario::check_components(const Index& index, RowRange own, const SearchOptions& asked,
                                Random& random) const {
    const std::vector<std::vector<Neighbor>> pairs = all_pairs(true, asked);
    const double radius = radius_among(pairs, metric_, random);
    const int64_t min_size = 1 + 2 * random.below(2);
    std::vector<int64_t> labels(rows());
    std::vector<bool> is_reached(rows());
    for (int64_t lowest = 0; lowest < rows(); ++lowest) {
        if (is_reached[lowest]) continue;
        is_reached[lowest] = true;
        std::vector<int64_t> members{lowest};
        for (size_t i = 0; i < members.size(); ++i) {
            for (const Neighbor& entry : within(pairs[members[i]], metric_, radius)) {
                if (!is_reached[entry.row]) members.push_back(entry.row);
                is_reached[entry.row] = true;
            }
        }
        for (const int64_t member : members) labels[member] = std::ssize(members) >= min_size ? lowest : -1;
    }
    EXPECT_EQ(index.components(radius, min_size, asked),
              std::vector(labels.begin() + own.begin, labels.begin() + own.end));
}

void Scenario::check(const Index& index, RowRange own_rows, RowRange own_queries) const {
    SCOPED_TRACE(testing::Message() << "seed " << seed_ << ", " << metric_name(metric_));
    Random random(seed_ + 1000);
    const auto any_options = [&] {
        return SearchOptions{.group = static_cast<Grouping>(random.below(4) % 3),
                             .include_self = random.below(3) == 0};
    };
    Rows given = rows_in(queries_.view().slice(own_queries));
    given.groups = query_groups_.data() + own_queries.begin;
    check_lists(index, given, own_queries, any_options(), random);
    check_components(index, own_rows, any_options(), random);
    check_lists(index, self_join, own_rows, any_options(), random);
}

}  // namespace knn::test
