#pragma once

// How a tree lies in memory, on the host or on a device.
//
// Its rows are in a spatial order, which is cut into *leaves* of equal size. A *node* is a box around all
// the rows below it. Nodes come in *groups* of siblings: group 0 is the top, and the children of node n are
// group n + 1. All leaves are at one depth and fill it from the left, so nodes on the right may be empty.
//
// The order affects only the speed. A search relies on nothing but the boxes, which are exact.

#include <bit>
#include <cstdint>

#include "core/units.hpp"

namespace knn::tree {

/// Rows are counted in 32 bits within a tree.
inline constexpr int64_t max_rows = int64_t{1} << 30;
/// The first index of an empty node.
inline constexpr uint32_t no_index = UINT32_MAX;

/// Training rows that make one tree, and where a back end keeps them.
struct Span {
    /// A multiple of Tree::group_rows.
    int64_t first_slot = 0;
    int64_t first_row = 0;
    int rows = 0;
};

/// Owns nothing. A row's *index* is its number less first_row, and its *position* is its place in the order.
template <int LeafRows, int Fan>
struct Tree {
    static constexpr int leaf_rows = LeafRows;
    static constexpr int fan = Fan;
    static constexpr int leaf_shift = std::countr_zero(unsigned{LeafRows});
    static constexpr int fan_shift = std::countr_zero(unsigned{Fan});
    /// Below a group of leaves.
    static constexpr int group_rows = leaf_rows * fan;

    int columns = 0;
    /// By leaf, column and row. Values are as the distance sees them: of unit rows, or wrapped.
    double* points = nullptr;
    /// By position.
    uint32_t* indexes = nullptr;
    /// By group, column, low or high side, and sibling.
    double* boxes = nullptr;
    /// By node: the lowest index below it, which settles a tie without opening it.
    uint32_t* first_indexes = nullptr;

    int rows = 0;
    int64_t first_row = 0;
    /// The node of leaf 0.
    int first_leaf = 0;
    /// All nodes are below this. It is a whole number of groups.
    int nodes = 0;

    /// There are at most twice as many groups above the leaves as there are groups of leaves.
    static constexpr int64_t nodes_of_slots(int64_t slots) { return 3 * slots / leaf_rows; }

    static constexpr int64_t bytes_per_slot(int64_t columns) {
        const int64_t node_bytes = 16 * columns + 4;
        return 8 * columns + 4 + divide_up(nodes_of_slots(group_rows) * node_bytes, group_rows);
    }

    /// For a Tree whose arrays begin at slot 0: the tree of a span.
    [[nodiscard]] Tree at(Span span) const {
        const int64_t first_node = nodes_of_slots(span.first_slot);
        Tree tree = shaped_like(span);
        tree.columns = columns;
        tree.points = points + span.first_slot * columns;
        tree.indexes = indexes + span.first_slot;
        tree.boxes = boxes + first_node * 2 * columns;
        tree.first_indexes = first_indexes + first_node;
        return tree;
    }

    /// With no arrays.
    static Tree shaped_like(Span span) {
        Tree tree{.rows = span.rows, .first_row = span.first_row};
        const auto leaves = static_cast<int>(divide_up(span.rows, group_rows)) * fan;
        for (int level_nodes = fan; level_nodes < leaves; level_nodes *= fan) tree.first_leaf += level_nodes;
        tree.nodes = tree.first_leaf + leaves;
        return tree;
    }

    /// A node of the top group has room for 2 to this power of rows.
    [[nodiscard]] KNN_HOST_DEVICE int top_shift() const {
        int shift = leaf_shift;
        for (int node = first_leaf; node > 0; node = node / fan - 1) shift += fan_shift;
        return shift;
    }
    [[nodiscard]] KNN_HOST_DEVICE int rows_in(int leaf) const {
        const int left = rows - leaf * leaf_rows;
        return left < leaf_rows ? left : leaf_rows;
    }
    /// One value for each row of the leaf.
    [[nodiscard]] KNN_HOST_DEVICE double* values(int leaf, int column) const {
        return points + (int64_t{leaf} * columns + column) * leaf_rows;
    }
    /// One value for each node of the group.
    [[nodiscard]] KNN_HOST_DEVICE double* lows(int group, int column) const {
        return boxes + (int64_t{group} * columns + column) * 2 * fan;
    }
    [[nodiscard]] KNN_HOST_DEVICE double* highs(int group, int column) const {
        return lows(group, column) + fan;
    }
};

/// For a processor, which measures a group or a leaf in a few vectors.
using WideTree = Tree<32, 8>;
/// For a GPU's warp, with a lane for each row of a leaf or box of a group.
using WarpTree = Tree<32, 32>;
/// For OpenCL, which has no warps, so that each work-item walks on its own.
using BinaryTree = Tree<16, 2>;

}  // namespace knn::tree
