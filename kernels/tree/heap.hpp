#pragma once

#include "core/neighbor.hpp"

namespace knn::tree {

/// A query's best entries, with the worst on top. A list that holds only no_neighbor() is a heap.
struct Heap {
    Neighbor* entries;
    int64_t size;

    void replace_top(Neighbor entry) const {
        int64_t hole = 0;
        for (int64_t child = 1; child < size; child = 2 * hole + 1) {
            Neighbor worse = entries[child];
            if (child + 1 < size && worse < entries[child + 1]) worse = entries[++child];
            if (!(entry < worse)) break;
            entries[hole] = worse;
            hole = child;
        }
        entries[hole] = entry;
    }

    /// Turns it into a list.
    void sort() const {
        for (int64_t last = size - 1; last > 0; --last) {
            const Neighbor top = entries[0];
            Heap{entries, last}.replace_top(entries[last]);
            entries[last] = top;
        }
    }
};

}  // namespace knn::tree
