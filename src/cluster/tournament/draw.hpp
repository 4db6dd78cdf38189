#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/checkpoint_store.hpp"

namespace knn {

/// Cuts a self-join into *matches*: smaller self-joins, which between them hold every pair of rows.
///
/// The rows are cut into order² *blocks*, which are the points of a plane over the integers modulo `order`, a
/// prime. A match is the `order` blocks on a line. Two points lie on exactly one line, so only pairs within a
/// block meet more than once. Rows are numbered from 0, as the result's are. All of it is pure.
class Draw {
public:
    /// `rows` are the table's, and at least order².
    Draw(RowRange rows, int64_t order) : rows_(rows), order_(order) {}

    [[nodiscard]] RowRange table_rows() const { return rows_; }
    [[nodiscard]] int64_t matches() const { return order_ * (order_ + 1); }
    [[nodiscard]] int64_t most_match_rows() const;

    /// They ascend. There are none beyond the last match.
    [[nodiscard]] std::vector<RowRange> blocks_of(int64_t match) const;
    /// Each block is in one such match, which answers for the pairs within it.
    [[nodiscard]] bool is_first_of_its_blocks(int64_t match) const { return match < order_; }

    // Once the first `played` matches are over:

    /// So many rows at the front have met all others.
    [[nodiscard]] int64_t finished_rows(int64_t played) const;
    /// Unless none has been played, every item has lists.
    [[nodiscard]] std::vector<WorkItem> work_after(int64_t played) const;
    /// The inverse. Empty for work that no such number leaves.
    [[nodiscard]] std::optional<int64_t> played_before(std::span<const WorkItem> work) const;

private:
    [[nodiscard]] RowRange block(int64_t number) const;
    /// The number of a match's block at this place in it.
    [[nodiscard]] int64_t member(int64_t match, int64_t place) const;

    RowRange rows_;
    int64_t order_;
};

}  // namespace knn
