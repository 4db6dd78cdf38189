#pragma once

#include <array>
#include <span>
#include <vector>

#include "cluster/comm/group.hpp"
#include "core/question.hpp"
#include "core/rows.hpp"
#include "scan/forecast.hpp"

namespace knn {

/// The top of a tree whose leaves are buckets. It is the same on every rank.
///
/// Its cuts come from a sample, and only make the buckets even. What may be passed over is decided by the box
/// around the rows that each bucket really got, with the bound that trees use (docs/exactness.md).
class Atlas {
public:
    /// Where a row lies, as the metric measures it.
    struct Spot {
        std::array<double, max_pruned_columns> point;
        /// The row's. It parts equal rows.
        int64_t number;
    };

    /// Whether the metric has such bounds, and the rows few enough columns.
    static bool serves(Metric metric, int64_t columns);

    /// For rows of so many columns. It keeps the question's metric and box.
    Atlas(Question question, int64_t columns, int64_t buckets);

    /// False for an invalid row.
    bool locate(const std::byte* row, ElementType type, Spot& spot) const;
    /// Of a Spot's point.
    [[nodiscard]] int64_t columns() const { return columns_; }

    /// `sample` holds a point's columns and then its number, for each of some rows.
    void cut(std::span<const double> sample);
    [[nodiscard]] int64_t home(const Spot& spot) const;

    /// Grows a bucket's box. Threads each grow a copy, and then merge it.
    void cover(int64_t bucket, const Spot& spot);
    void merge(const Atlas& other);
    /// Collective, once all rows are covered.
    void share(const Group& group);

    /// Appends every bucket but `home` that may have a row which sorts before `limit`.
    void list_others(const Spot& spot, int64_t home, Neighbor limit, std::vector<int64_t>& found) const;

private:
    /// Buckets are halved, and a node's children are 2 · index + 1 and the one after it.
    struct Node {
        int64_t index;
        RowRange buckets;

        [[nodiscard]] bool is_leaf() const { return buckets.size() == 1; }
        [[nodiscard]] int64_t middle() const { return buckets.begin + buckets.size() / 2; }
        [[nodiscard]] Node child(bool is_upper) const {
            return is_upper ? Node{2 * index + 2, {middle(), buckets.end}}
                            : Node{2 * index + 1, {buckets.begin, middle()}};
        }
    };

    /// The upper child has the rows from this value and number on.
    struct Cut {
        int64_t column = 0;
        double value = 0;
        double number = 0;
    };

    [[nodiscard]] Node root() const { return {0, {0, buckets_}}; }
    /// Each column's lowest value, then each one's negated highest, then the lowest row number. So boxes are
    /// joined by taking the least of each.
    [[nodiscard]] int64_t box_size() const { return 2 * columns_ + 1; }
    void cut(Node node, std::span<const double*> sample);
    void fill_box(Node node, std::span<const double> of_buckets);
    /// No row in the node's box sorts before it.
    [[nodiscard]] Neighbor bound(const Spot& spot, Node node) const;
    void list_others(Node node, const Spot& spot, int64_t home, Neighbor limit,
                     std::vector<int64_t>& found) const;

    Question question_;
    int64_t row_columns_;
    int64_t columns_;
    int64_t buckets_;
    std::vector<Cut> cuts_;
    /// One for each bucket until they are shared, and then one for each node.
    std::vector<double> boxes_;
};

}  // namespace knn
