#pragma once

#include <cstdint>
#include <limits>

#include "core/host_device.hpp"

namespace knn {

/// One entry of a query's list. `key` is what distance.hpp defines, before distance_of_key().
/// A list has k entries in ascending order, padded with no_neighbor(); lists lie one after another.
struct alignas(16) Neighbor {
    double key;
    int64_t row;

    bool operator==(const Neighbor&) const = default;
};

/// The order of the result: by key, then by row number.
KNN_HOST_DEVICE constexpr bool operator<(const Neighbor& a, const Neighbor& b) {
    return a.key < b.key || (a.key == b.key && a.row < b.row);
}

/// Sorts after every real neighbour.
KNN_HOST_DEVICE constexpr Neighbor no_neighbor() {
    return {std::numeric_limits<double>::infinity(), std::numeric_limits<int64_t>::max()};
}

/// The row number that a user sees: −1 for padding.
KNN_HOST_DEVICE constexpr int64_t stored_row(const Neighbor& entry) {
    return entry.row == no_neighbor().row ? -1 : entry.row;
}

/// A query of a batch and a row near it, as a back end finds them.
struct alignas(16) Pair {
    double key;
    int32_t query;
    /// The row's number, less that of some first row.
    uint32_t index;
};

}  // namespace knn
