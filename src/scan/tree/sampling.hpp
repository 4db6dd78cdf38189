#pragma once

#include "scan/backend.hpp"

namespace knn::tree {

/// In a tree of n rows, a query measures about factor · n^growth of them.
struct Reach {
    double factor = 1;
    double growth = 1;
};

/// Searches trees of the samples, and sees how the work grows with their size. Without enough valid rows, it
/// assumes that the rows fill their space. `hides_latency` is as in Speeds.
Reach sample_reach(const Shape& shape, RowsView train, RowsView queries, bool hides_latency);

/// Shares of all pairs.
struct Haul {
    /// Those within the radius.
    double within = 0;
    /// Those that a tree measures to find them, at most: a larger tree has smaller leaves, and may take in a
    /// box whole.
    double measured = 0;
};

/// For Shape::collected_key. Without one, or without valid rows, it is nothing.
Haul sample_haul(const Shape& shape, RowsView train, RowsView queries);

/// About how many rows a query measures where a great many fill their space.
double widest_reach(const Shape& shape);

}  // namespace knn::tree
