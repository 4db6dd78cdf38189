#pragma once

// One query's way through a BinaryTree, nearer child first. It needs no stack, and can pause after any step,
// so no data can make a launch long. kernels/opencl/tree.cl mirrors it.

#include "backend/tree/heap.hpp"
#include "backend/tree/measure.hpp"
#include "backend/tree/tree.hpp"

namespace knn::tree {

struct Cursor {
    /// The node plus 2, so that the children of v are 2v and 2v + 1. 1 is above the top, and 0 is the end.
    int vertex = 1;
    /// Bit i: the sibling of the vertex's i-th ancestor is still to come.
    uint32_t trail = 0;
    /// In a leaf, the next row. −1 where the bar may have fallen since the vertex was last measured.
    int next = 0;
};

/// What a walk cost.
struct Effort {
    unsigned pairs = 0;
    unsigned steps = 0;
    unsigned unfinished = 0;
};

/// The steps that a query takes in one launch: a few milliseconds for a lone thread that misses every cache.
inline unsigned steps_per_launch(int64_t columns) {
    return static_cast<unsigned>(divide_up(32768, columns < 4 ? 4 : columns));
}

struct Seeker {
    const double* point;
    /// As in ScanRequest.
    Neighbor limit;
    /// The row that is left out, or −1.
    int64_t self_row;
    Heap heap;
    int k;
};

template <Form form, int width>
class Walker {
public:
    KNN_HOST_DEVICE Walker(const Measure& measure, const BinaryTree& tree, const Seeker& seeker,
                           Cursor cursor)
        : measure_(measure), tree_(tree), seeker_(seeker), cursor_(cursor) {
        if constexpr (width != any_width) {
            KNN_UNROLL_ON_DEVICE
            for (int i = 0; i < width; ++i) held_[i] = i < measure.columns ? seeker.point[i] : 0;
        }
        update_bar();
    }

    [[nodiscard]] KNN_HOST_DEVICE Cursor cursor() const { return cursor_; }

    /// Goes on for about `steps` rows, boxes and moves in the heap.
    KNN_HOST_DEVICE Effort advance(unsigned steps) {
        const auto may_go_on = [&] { return cursor_.vertex != 0 && effort_.steps < steps; };
        const auto is_in_leaf = [&] { return cursor_.next >= 0 && cursor_.vertex >= tree_.first_leaf + 2; };
        // Two loops, so that the threads of a warp reach their leaves together.
        while (may_go_on()) {
            while (may_go_on() && !is_in_leaf()) cursor_.next < 0 ? measure_again() : descend();
            if (may_go_on()) search_leaf(steps);
        }
        effort_.unfinished = cursor_.vertex != 0 ? 1 : 0;
        return effort_;
    }

private:
    [[nodiscard]] KNN_HOST_DEVICE double query(int column) const {
        if constexpr (width == any_width) {
            return seeker_.point[column];
        } else {
            return held_[column];
        }
    }

    template <typename Add>
    [[nodiscard]] KNN_HOST_DEVICE double key(const Add& add) const {
        return key_of_total(measure_.metric,
                            total<width>(measure_.arithmetic<form>(), measure_.columns, add));
    }

    /// No row below the vertex sorts before this.
    [[nodiscard]] KNN_HOST_DEVICE Neighbor bound(int vertex) const {
        const uint32_t first_index = tree_.first_indexes[vertex - 2];
        const int group = vertex / 2 - 1;
        const double least = key([&](double partial, int column) {
            return add_interval<form>(measure_, column, partial, query(column),
                                      tree_.lows(group, column)[vertex % 2],
                                      tree_.highs(group, column)[vertex % 2]);
        });
        return first_index == no_index ? no_neighbor() : Neighbor{least, tree_.first_row + first_index};
    }

    KNN_HOST_DEVICE void descend() {
        const Neighbor left = bound(2 * cursor_.vertex);
        const Neighbor right = bound(2 * cursor_.vertex + 1);
        effort_.steps += 2;
        if (!(left < bar_) && !(right < bar_)) return go_back();
        cursor_.vertex = 2 * cursor_.vertex + (right < left ? 1 : 0);
        cursor_.trail = 2 * cursor_.trail + (left < bar_ && right < bar_ ? 1 : 0);
    }

    KNN_HOST_DEVICE void measure_again() {
        ++effort_.steps;
        cursor_.next = 0;
        if (!(bound(cursor_.vertex) < bar_)) go_back();
    }

    KNN_HOST_DEVICE void go_back() {
        if (cursor_.trail == 0) {
            cursor_.vertex = 0;
            return;
        }
        for (; cursor_.trail % 2 == 0; cursor_.trail /= 2) cursor_.vertex /= 2;
        cursor_ = {cursor_.vertex ^ 1, cursor_.trail ^ 1U, -1};
    }

    KNN_HOST_DEVICE void search_leaf(unsigned steps) {
        const int leaf = cursor_.vertex - 2 - tree_.first_leaf;
        const int rows = tree_.rows_in(leaf);
        for (; cursor_.next < rows && effort_.steps < steps;
             ++cursor_.next, ++effort_.steps, ++effort_.pairs) {
            const double found = key([&](double partial, int column) {
                return add_value<form>(measure_, column, partial, query(column),
                                       tree_.values(leaf, column)[cursor_.next]);
            });
            if (found > bar_.key) continue;
            const Neighbor entry{
                found, tree_.first_row + tree_.indexes[leaf * BinaryTree::leaf_rows + cursor_.next]};
            if (!(entry < bar_) || entry.row == seeker_.self_row) continue;
            effort_.steps += seeker_.heap.replace_top(seeker_.k, entry);
            update_bar();
        }
        if (cursor_.next == rows) go_back();
    }

    KNN_HOST_DEVICE void update_bar() {
        const Neighbor top = seeker_.heap[0];
        bar_ = top < seeker_.limit ? top : seeker_.limit;
    }

    const Measure& measure_;
    const BinaryTree& tree_;
    Seeker seeker_;
    Cursor cursor_;
    double held_[width == any_width ? 1 : width] = {};
    /// What a new neighbour must sort before.
    Neighbor bar_{};
    Effort effort_;
};

/// Calls use.operator()<form, width>() for the Walker that suits a measure.
template <typename Use>
auto with_walker(const Measure& measure, Use use) {
    const auto with_width = [&]<Form form>() {
        if (measure.columns <= 4) return use.template operator()<form, 4>();
        if (measure.columns <= distance_lanes) return use.template operator()<form, distance_lanes>();
        return use.template operator()<form, any_width>();
    };
    if (measure.form() == Form::squares) return with_width.template operator()<Form::squares>();
    if (measure.form() == Form::periodic) return with_width.template operator()<Form::periodic>();
    return with_width.template operator()<Form::general>();
}

}  // namespace knn::tree
