#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "core/admission.hpp"
#include "core/metric.hpp"
#include "core/neighbor.hpp"

namespace knn {

/// What becomes of the pairs that a search finds. All but the first are for every pair within a radius.
enum class Aim {
    nearest,     ///< each query keeps its k first
    pairs,       ///< each query keeps them all
    counts,      ///< each query counts them
    components,  ///< their rows are united
};

/// What is asked of the two tables. Together with them it determines the result.
struct Question {
    Metric metric = Metric::euclidean;
    int64_t k = 1;
    /// Query number i is training row number i, and is left out of its own list.
    bool exclude_self = false;
    /// Empty, or each column's period: 0 for an open column. Only for the two Euclidean metrics.
    std::vector<double> box;
    /// The greatest distance of a neighbour.
    std::optional<double> radius;
    Grouping grouping = Grouping::any;

    /// For a batch that begins with that query. The groups are as in Admission, from row 0 on.
    [[nodiscard]] Admission admission(int64_t first_query, const int32_t* query_groups,
                                      const int32_t* row_groups) const {
        return {exclude_self ? first_query : -1, grouping, query_groups, row_groups};
    }

    /// What every neighbour sorts before.
    [[nodiscard]] Neighbor limit() const;

    [[nodiscard]] bool is_periodic() const { return !box.empty(); }
    /// No filter serves it.
    [[nodiscard]] bool needs_trees() const { return is_periodic() || metric == Metric::great_circle; }
};

/// The greatest key whose distance, as it is stored, is at most `radius`, which check_radius() accepts.
double key_within(Metric metric, double radius);

/// Question::box for what a user gave: one length for all columns, or one for each.
std::vector<double> box_of(std::vector<double> lengths, int64_t columns);

}  // namespace knn
