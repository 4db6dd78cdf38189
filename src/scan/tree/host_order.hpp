#pragma once

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/validate.hpp"
#include "kernels/tree/building.hpp"
#include "scan/backend.hpp"

namespace knn::tree {

/// For Speeds. The first cuts cannot be shared among threads.
inline double host_ordering_seconds(int threads) {
    return 3e-8 + 3e-7 / threads;
}

/// Rows in the host's memory as the distance sees them, and their spatial order.
class HostOrder {
public:
    HostOrder() = default;
    HostOrder(Question question, int64_t columns, int64_t most_rows, int threads);

    /// Under cosine, each thread copies the row that it normalises.
    static int64_t fixed_bytes(int64_t columns, int threads) {
        return kibibyte + (threads + 3) * columns * bytes_of<double>;
    }
    static int64_t bytes_per_row(int64_t columns) { return (columns + 1) * bytes_of<double>; }

    /// Makes `chunk` the rows from `first_index` on. Throws InvalidRow.
    void load(Side side, Chunk chunk, int64_t first_index);
    /// Orders the first `rows` rows.
    void sort(int rows, int leaf_rows);

    [[nodiscard]] const double* point(int64_t index) const { return &points_[index * columns_]; }
    /// By position, with the index in the low half.
    [[nodiscard]] const uint64_t* entries() const { return order_.data(); }
    [[nodiscard]] uint32_t index_at(int64_t position) const {
        return static_cast<uint32_t>(order_[position]);
    }

    /// Orders the tree's rows, and fills its arrays.
    template <typename Tree>
    void build(const Tree& tree) {
        sort(tree.rows, Tree::leaf_rows);
        for_columns_of({0, tree.nodes - tree.first_leaf},
                       [&](int leaf, int column) { fill_leaf(tree, leaf, column, point(0), order_.data()); });
        for_inner_levels(tree, [&](int first, int end) {
            for_columns_of({first, end}, [&](int node, int column) { fill_node(tree, node, column); });
        });
    }

private:
    template <typename Fill>
    void for_columns_of(RowRange nodes, Fill fill) const {
        parallel_ranges(threads_, nodes.size(), 512, [&](RowRange part) {
            for (int64_t node = nodes.begin + part.begin; node < nodes.begin + part.end; ++node) {
                for (int column = 0; column < columns_; ++column) fill(static_cast<int>(node), column);
            }
        });
    }

    void sort_stretch(uint64_t* entries, int rows, int leaf_rows) const;

    Question question_;
    int columns_ = 0;
    int threads_ = 1;
    AlignedArray<double> points_;
    /// Cut::rank() above an index, so that equal rows keep their own order.
    AlignedArray<uint64_t> order_;
};

/// The arrays of some slots, in the host's memory.
template <typename Tree>
class HostSlots {
public:
    HostSlots() = default;
    HostSlots(int64_t columns, int64_t slots)
        : columns_(static_cast<int>(columns)),
          points_(slots * columns),
          indexes_(slots),
          boxes_(Tree::nodes_of_slots(slots) * 2 * columns),
          first_indexes_(Tree::nodes_of_slots(slots)) {}

    [[nodiscard]] Tree at(Span span) const {
        return Tree{columns_, points_.data(), indexes_.data(), boxes_.data(), first_indexes_.data()}.at(span);
    }

private:
    int columns_ = 0;
    AlignedArray<double> points_;
    AlignedArray<uint32_t> indexes_;
    AlignedArray<double> boxes_;
    AlignedArray<uint32_t> first_indexes_;
};

}  // namespace knn::tree
