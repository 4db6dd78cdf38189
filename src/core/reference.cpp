#include "core/reference.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/distance.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"

// Without the instruction, each fused multiply-add is a library call with the same result. The choice is
// made while the program loads, which is too early for ThreadSanitizer.
#if defined(__x86_64__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
#define KNN_WITH_FMA __attribute__((target_clones("fma", "default")))
#else
#define KNN_WITH_FMA
#endif

namespace knn {
namespace {

template <Metric metric>
KNN_WITH_FMA double total_under(std::span<const double> query, std::span<const double> train,
                                std::span<const double> box) {
    std::array<double, distance_lanes> partial{};
    size_t column = 0;
    // A column for every lane at a time, which the compiler can vectorise.
    for (; box.empty() && column + distance_lanes <= query.size(); column += distance_lanes) {
        for (size_t lane = 0; lane < distance_lanes; ++lane)
            partial[lane] = accumulate(metric, partial[lane], query[column + lane], train[column + lane]);
    }
    for (; column < query.size(); ++column) {
        double& sum = partial[column % distance_lanes];
        if (box.empty()) {
            sum = accumulate(metric, sum, query[column], train[column]);
        } else {
            const double period = box[column];
            const double difference = wrapped(query[column], period) - wrapped(train[column], period);
            sum = accumulate(metric, sum, nearest_image(difference, period), 0);
        }
    }
    for (size_t width = distance_lanes / 2; width > 0; width /= 2) {
        for (size_t i = 0; i < width; ++i) partial[i] = combine(metric, partial[i], partial[i + width]);
    }
    return partial[0];
}

/// Choosing the metric once a pair, and not once a column, halves the time.
double total(Metric metric, std::span<const double> query, std::span<const double> train,
             std::span<const double> box = {}) {
    double result = 0;
    with_metric(metric, [&](auto constant) { result = total_under<constant()>(query, train, box); });
    return result;
}

std::vector<std::vector<double>> load_points(Metric metric, RowsView rows) {
    std::vector<std::vector<double>> points(rows.rows, std::vector<double>(rows.columns));
    for (int64_t i = 0; i < rows.rows; ++i) load_point(metric, rows, i, points[i]);
    return points;
}

void offer(std::vector<Neighbor>& heap, Neighbor neighbor) {
    if (!(neighbor < heap.front())) return;
    std::pop_heap(heap.begin(), heap.end());
    heap.back() = neighbor;
    std::push_heap(heap.begin(), heap.end());
}

}  // namespace

void load_point(Metric metric, RowsView rows, int64_t index, std::span<double> out) {
    widen(rows.row(index), rows.type, out);
    if (metric != Metric::cosine) return;
    double largest = 0;
    for (const double value : out) largest = std::max(largest, std::fabs(value));
    UnitFactors factors{unit_scale(largest), 0};
    std::vector<double> scaled(out.begin(), out.end());
    for (double& value : scaled) value *= factors.scale;
    factors.norm = std::sqrt(total(Metric::inner_product, scaled, scaled));
    for (double& value : out) value = unit_component(value, factors);
}

double reference_key(Metric metric, std::span<const double> query, std::span<const double> train,
                     std::span<const double> box) {
    const double key = key_of_total(metric, total(metric, query, train, box));
    if (metric != Metric::great_circle || key <= right_angle_key) return key;
    return far_key(key, query[0] + train[0], query[1] + train[1], query[2] + train[2]);
}

ReferenceSearch::ReferenceSearch(Question question, RowsView queries, std::vector<int64_t> query_numbers,
                                 std::vector<int32_t> query_groups)
    : question_(std::move(question)),
      query_numbers_(std::move(query_numbers)),
      query_groups_(std::move(query_groups)),
      points_(load_points(question_.metric, queries)),
      heaps_(queries.rows, std::vector<Neighbor>(question_.k, no_neighbor())) {}

void ReferenceSearch::add(RowsView train, int64_t first_row, int threads, const int32_t* groups) {
    for_each_pair(train, first_row, threads, groups,
                  [&](int64_t query, Neighbor entry) { offer(heaps_[query], entry); });
}

void ReferenceSearch::for_each_pair(RowsView train, int64_t first_row, int threads, const int32_t* groups,
                                    const std::function<void(int64_t, Neighbor)>& use) const {
    const int64_t block_rows = divide_up(32768, train.columns);  // as float64, a block stays in cache
    for (int64_t begin = 0; begin < train.rows; begin += block_rows) {
        const RowRange range{begin, std::min(begin + block_rows, train.rows)};
        const auto block = load_points(question_.metric, train.slice(range));
        parallel_for(threads, std::ssize(points_), [&](int64_t query, int /*thread*/) {
            Admission admission = question_.admission(
                query_numbers_[query], query_groups_.empty() ? nullptr : &query_groups_[query], groups);
            admission.first_grouped_row = first_row;
            for (int64_t i = 0; i < range.size(); ++i) {
                const int64_t row = first_row + begin + i;
                if (!admission.admits(0, row)) continue;
                const double key = reference_key(question_.metric, points_[query], block[i], question_.box);
                if (!question_.radius || distance_of_key(question_.metric, key) <= *question_.radius)
                    use(query, {key, row});
            }
        });
    }
}

std::vector<Neighbor> ReferenceSearch::lists() const {
    std::vector<Neighbor> lists;
    for (std::vector<Neighbor> heap : heaps_) {
        std::sort_heap(heap.begin(), heap.end());
        lists.insert(lists.end(), heap.begin(), heap.end());
    }
    return lists;
}

std::vector<Neighbor> reference_search(const Question& question, RowsView train, RowsView queries) {
    std::vector<int64_t> numbers(queries.rows);
    std::iota(numbers.begin(), numbers.end(), 0);
    ReferenceSearch search(question, queries, std::move(numbers));
    search.add(train, 0);
    return search.lists();
}

}  // namespace knn
