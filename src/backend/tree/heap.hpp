#pragma once

#include "core/neighbor.hpp"

namespace knn::tree {

/// A query's best entries, with the worst on top. Entries are `stride` apart, so that the threads of a GPU
/// can interleave theirs. A list that holds only no_neighbor() is a heap.
struct Heap {
    Neighbor* entries;
    int stride;

    [[nodiscard]] KNN_HOST_DEVICE Neighbor& operator[](int64_t i) const { return entries[i * stride]; }

    /// Of the first `size` entries. Returns how many it moved.
    KNN_HOST_DEVICE int replace_top(int64_t size, Neighbor entry) const {
        int64_t hole = 0;
        int moves = 0;
        for (int64_t child = 1; child < size; child = 2 * hole + 1, ++moves) {
            Neighbor worse = (*this)[child];
            if (child + 1 < size && worse < (*this)[child + 1]) worse = (*this)[++child];
            if (!(entry < worse)) break;
            (*this)[hole] = worse;
            hole = child;
        }
        (*this)[hole] = entry;
        return moves;
    }

    /// Part of a heapsort: shrinks the heap from `size` entries to `new_size`, leaving the rest in order.
    KNN_HOST_DEVICE void shrink(int64_t size, int64_t new_size) const {
        while (size > new_size) {
            const Neighbor last = (*this)[--size];
            const Neighbor top = (*this)[0];
            if (size > 0) replace_top(size, last);
            (*this)[size] = top;
        }
    }

    KNN_HOST_DEVICE void copy_from(Heap other, int64_t size) const {
        for (int64_t i = 0; i < size; ++i) (*this)[i] = other[i];
    }
};

}  // namespace knn::tree
