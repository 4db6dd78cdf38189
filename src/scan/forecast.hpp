#pragma once

// How long a back end expects to take. It steers choices that affect only the speed.

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "core/question.hpp"

namespace knn {

enum class Method {
    filter,  ///< every pair meets a filter of low precision
    tree,    ///< rows are ordered into trees of boxes, most of which a query never opens
};

/// A model of one method on one rank, good to a factor of two or three.
struct Cost {
    /// Taking in one training row. It is paid again by each batch unless the rows are resident.
    double row_seconds = 0;
    /// Paid by each query for each run, or each part of a run that is held at once.
    double query_seconds = 0;
    /// Beyond that, a query takes search_seconds · rows^growth.
    double search_seconds = 0;
    double growth = 1;
    /// What a filter pays for each pair that it hands to a Collector.
    double collected_seconds = 0;

    [[nodiscard]] double seconds_per_query(double rows) const {
        return query_seconds + search_seconds * std::pow(rows, growth);
    }
    [[nodiscard]] double seconds(double rows, double queries) const {
        return rows * row_seconds + queries * seconds_per_query(rows);
    }
};

/// A method without a cost must not be used. At least one has a cost.
struct Forecast {
    std::optional<Cost> filter;
    std::optional<Cost> tree;
};

/// Between host and GPU.
inline constexpr double copied_bytes_per_second = 2.5e10;

struct SampleRows {
    int64_t train = 0;
    int64_t queries = 0;
};

/// Trees are weighed against the filter in up to this many columns.
inline constexpr int64_t max_pruned_columns = 16;

inline bool may_prune(const Question& question, int64_t columns) {
    return question.metric != Metric::hamming && columns <= max_pruned_columns;
}

/// What Backend::forecast() would like to see. Nothing, where the rows cannot change the method.
inline SampleRows forecast_sample(const Question& question, int64_t columns, int64_t rows, int64_t queries) {
    if (!may_prune(question, columns)) return {};
    // Queries differ so much that 64 can misjudge the trees by a quarter. A long search can afford more: each
    // costs at most a fiftieth of what a GPU takes to filter these pairs.
    constexpr double pairs_per_query = 0x1p36;
    const double affordable = static_cast<double>(rows) * static_cast<double>(queries) / pairs_per_query;
    return {8192, static_cast<int64_t>(std::clamp(affordable, 64.0, 1024.0))};
}

}  // namespace knn
