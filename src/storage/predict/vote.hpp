#pragma once

// From one query's neighbours to its prediction, by the rules of scikit-learn's KNeighborsClassifier and
// KNeighborsRegressor. Sums run in the order of the list.

#include <cstdint>
#include <span>

namespace knn {

/// Fills in weights that are proportional to 1 / distance, for one neighbour or more. If a distance is zero,
/// or so small that its inverse overflows, only such neighbours count, and equally.
void weigh_by_distance(std::span<const double> distances, std::span<double> weights);

/// The lowest of the classes with the most weight, and its share of all the weight.
struct Winner {
    int64_t index = -1;  ///< stays so if there is no neighbour
    double share = 0;
};

/// `classes` has a row a neighbour and an entry an output, each an index into that output's row of
/// `probabilities`. Fills in each output's winner and, unless `probabilities` is empty, each class's share.
void vote(std::span<const double> weights, std::span<const uint32_t> classes, std::span<double> probabilities,
          std::span<Winner> winners);

/// The weighted mean of `targets`, which has a row a neighbour. NaN if there is none.
void average(std::span<const double> weights, std::span<const double> targets, std::span<double> means);

}  // namespace knn
