#pragma once

// The pieces from which the host and a device both build a tree. `points` are rows of float64, as they came.
//
// The order is that of a k-d tree. Every stretch of leaf_rows · 2^h positions that starts at a multiple of
// its size is cut in half along the column in which it is widest, from the longest stretch down.

#include "core/ordinal.hpp"
#include "kernels/tree/tree.hpp"

namespace knn::tree {

/// The size of the longest stretch.
KNN_HOST_DEVICE constexpr int64_t top_stretch(int64_t rows, int leaf_rows) {
    int64_t stretch = leaf_rows;
    while (stretch < rows) stretch *= 2;
    return stretch;
}

/// How a stretch is sorted.
struct Cut {
    int column;
    /// These bring the values into float32's range, and keep its precision for their differences.
    double origin;
    double scale;

    /// Sorts as the row does, or ties.
    [[nodiscard]] KNN_HOST_DEVICE uint32_t rank(const double* point) const {
        const auto value = static_cast<float>((point[column] - origin) * scale);
        return to_unsigned(to_ordinal(value));
    }
};

/// Judges by a sample, which is quick and overlooks most outliers. `order` has an index in the low half of
/// each entry.
template <typename Entry>
KNN_HOST_DEVICE Cut choose_cut(const double* points, int columns, const Entry* order, int rows) {
    constexpr int most_columns = 64;
    const int most_samples = rows > 1024 ? 64 : 16;
    const int samples = rows < most_samples ? rows : most_samples;
    const int stride = rows / samples;
    const auto sample = [&](int i) {
        return points + int64_t{static_cast<uint32_t>(order[i * stride + stride / 2])} * columns;
    };
    int widest = 0;
    double most_width = 0;
    for (int column = 0; column < columns && column < most_columns; ++column) {
        double low = sample(0)[column];
        double high = low;
        for (int i = 1; i < samples; ++i) {
            const double value = sample(i)[column];
            low = value < low ? value : low;
            high = value > high ? value : high;
        }
        if (high - low > most_width) {
            most_width = high - low;
            widest = column;
        }
    }
    return {widest, sample(samples / 2)[widest], most_width > 0 ? 1 / (most_width + 0x1p-1000) : 1};
}

template <typename Tree>
KNN_HOST_DEVICE void set_box(const Tree& tree, int node, int column, double low, double high) {
    tree.lows(node / Tree::fan, column)[node % Tree::fan] = low;
    tree.highs(node / Tree::fan, column)[node % Tree::fan] = high;
}

/// Fills one column of a leaf and of its box. Column 0 also fills the indexes. The leaf may be empty.
template <typename Tree, typename Entry>
KNN_HOST_DEVICE void fill_leaf(const Tree& tree, int leaf, int column, const double* points,
                               const Entry* order) {
    const int rows = tree.rows_in(leaf);
    double low = 0;
    double high = 0;
    uint32_t first_index = no_index;
    // Vectors read whole leaves, so the last row is repeated as padding.
    for (int i = 0; i < Tree::leaf_rows && rows > 0; ++i) {
        const auto index = static_cast<uint32_t>(order[leaf * Tree::leaf_rows + (i < rows ? i : rows - 1)]);
        const double value = points[int64_t{index} * tree.columns + column];
        tree.values(leaf, column)[i] = value;
        if (column == 0) tree.indexes[leaf * Tree::leaf_rows + i] = index;
        low = i == 0 || value < low ? value : low;
        high = i == 0 || value > high ? value : high;
        first_index = index < first_index ? index : first_index;
    }
    set_box(tree, tree.first_leaf + leaf, column, low, high);
    if (column == 0) tree.first_indexes[tree.first_leaf + leaf] = first_index;
}

/// Likewise for a node above the leaves, once its children are whole.
template <typename Tree>
KNN_HOST_DEVICE void fill_node(const Tree& tree, int node, int column) {
    const int group = node + 1;
    double low = 0;
    double high = 0;
    uint32_t first_index = no_index;
    for (int i = 0; i < Tree::fan && group * Tree::fan < tree.nodes; ++i) {
        const uint32_t index = tree.first_indexes[group * Tree::fan + i];
        if (index == no_index) break;
        low = i == 0 || tree.lows(group, column)[i] < low ? tree.lows(group, column)[i] : low;
        high = i == 0 || tree.highs(group, column)[i] > high ? tree.highs(group, column)[i] : high;
        first_index = index < first_index ? index : first_index;
    }
    set_box(tree, node, column, low, high);
    if (column == 0) tree.first_indexes[node] = first_index;
}

/// Calls use(first node, end) for each level above the leaves, from the lowest up.
template <typename Tree, typename Use>
void for_inner_levels(const Tree& tree, Use use) {
    for (int end = tree.first_leaf; end > 0; end = end / Tree::fan - 1) use(end / Tree::fan - 1, end);
}

}  // namespace knn::tree
