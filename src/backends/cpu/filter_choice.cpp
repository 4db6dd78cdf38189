#include "backends/cpu/filter_choice.hpp"

#include <algorithm>
#include <array>

#include "backends/cpu/sketch.hpp"
#include "core/units.hpp"

namespace knn::cpu {
namespace {

/// Up to here differences cost little more than dot products, and they stay sharp in dense data.
constexpr int64_t few_columns = 4;
/// In fewer, bytes save little and neighbours lie too close for them.
constexpr int64_t min_byte_columns = 16;
/// In fewer, a sketch saves too little.
constexpr int64_t min_sketched_columns = 96;

/// Testing an accumulator against its cut.
constexpr double cut_cost = 8;

/// Every filter that is valid for the search.
std::vector<FilterChoice> valid_filters(const Kernels& kernels, Metric metric, int64_t columns) {
    std::vector<FilterChoice> choices;
    const auto add = [&](CpuFilter kind, const Filter& filter, Score score) {
        const float error =
            kind == CpuFilter::int8 || kind == CpuFilter::bit_count ? 0 : float32_error(columns);
        choices.push_back({kind, &filter, Certificate{metric, score, error}, filter.words(columns),
                           cut_cost + filter.column_cost * static_cast<double>(columns)});
    };
    const auto add_difference = [&](const Filter& filter) {
        add(CpuFilter::difference, filter, Score::negated_difference);
    };
    if (metric == Metric::hamming) {
        add(CpuFilter::bit_count, kernels.bit_count, Score::negated_difference);
    } else if (metric == Metric::manhattan) {
        add_difference(kernels.absolute_difference);
    } else if (metric == Metric::chebyshev) {
        add_difference(kernels.largest_difference);
    } else {
        if (kernels.byte_dot && metric != Metric::inner_product && columns <= max_sketched_columns) {
            const int64_t axes = Sketch::axes_for(columns);
            choices.push_back({CpuFilter::sketch, &*kernels.byte_dot, Certificate{metric, Score::dot, 0},
                               kernels.byte_dot->words(axes),
                               cut_cost + kernels.byte_dot->column_cost * static_cast<double>(axes),
                               round_up(columns, short_multiple)});
        }
        if (kernels.byte_dot) add(CpuFilter::int8, *kernels.byte_dot, Score::dot);
        add(CpuFilter::float32, kernels.dot, Score::dot);
        if (metric != Metric::inner_product) add_difference(kernels.squared_difference);
    }
    return choices;
}

}  // namespace

std::vector<FilterChoice> filter_ladder(const Kernels& kernels, const Shape& shape,
                                        std::optional<CpuFilter> forced) {
    if (forced == CpuFilter::exact || shape.columns > max_filter_columns) {
        return {FilterChoice{.pair_cost = rerank_cost(shape.columns)}};
    }
    std::vector<FilterChoice> ladder = valid_filters(kernels, shape.question.metric, shape.columns);
    CpuFilter first = CpuFilter::sketch;
    if (shape.columns < min_sketched_columns) first = CpuFilter::int8;
    if (shape.columns < min_byte_columns) first = CpuFilter::float32;
    if (shape.columns <= few_columns) first = CpuFilter::difference;
    while (ladder.size() > 1 && ladder.front().kind < forced.value_or(first)) ladder.erase(ladder.begin());
    if (forced) ladder.resize(1);
    return ladder;
}

bool is_too_blunt(const FilterChoice& current, const FilterChoice& next, int64_t columns,
                  const Tally& tally) {
    // Some waste comes with each new neighbour, and dies away as the lists settle.
    const int64_t lasting_waste = tally.wasted + tally.screened / 2 - 2 * (tally.reranked - tally.wasted);
    return static_cast<double>(lasting_waste) * rerank_cost(columns) +
               static_cast<double>(tally.looked_at) * look_cost(columns) >
           static_cast<double>(tally.pairs) * (next.pair_cost - current.pair_cost);
}

double least_rows_to_join(const FilterChoice& choice, const Shape& shape) {
    // Measured. Candidates in a mirror are seldom in a cache, and each pair meets two cuts.
    const double query_cost =
        static_cast<double>(shape.question.k + 5) * (20000 + rerank_cost(shape.columns));
    return 2 * query_cost / (choice.pair_cost - 0.6 * cut_cost);
}

Cost filter_cost(const FilterChoice& choice, const Shape& shape, int threads) {
    const double unit_seconds = 3e-11 / threads;
    const double rerank_seconds = rerank_cost(shape.columns) * unit_seconds;
    return {.row_seconds = 2 * rerank_seconds,
            .query_seconds = 8 * static_cast<double>(shape.question.k) * rerank_seconds,
            .search_seconds = choice.pair_cost * unit_seconds,
            .collected_seconds = rerank_seconds};
}

std::string_view filter_label(CpuFilter kind) {
    constexpr std::array labels{"int8 sketch", "int8", "float32", "float32 difference", "bit count", "exact"};
    return labels.at(static_cast<size_t>(kind));
}

}  // namespace knn::cpu
