#pragma once

#include <algorithm>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// An interval on each axis of a dataset. The functions below take boxes of one dataset.
using Box = std::vector<RowRange>;

inline bool overlap(const Box& a, const Box& b) {
    return std::ranges::equal(a, b, [](RowRange x, RowRange y) { return overlap(x, y); });
}

inline bool contains(const Box& outer, const Box& inner) {
    return std::ranges::equal(outer, inner, [](RowRange x, RowRange y) { return intersection(x, y) == y; });
}

/// Unsigned, as HDF5 counts elements.
inline uint64_t volume(const Box& box) {
    uint64_t elements = 1;
    for (const RowRange axis : box) elements *= static_cast<uint64_t>(axis.size());
    return elements;
}

}  // namespace knn
