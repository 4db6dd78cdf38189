#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/neighbor.hpp"
#include "core/row_source.hpp"

namespace knn {

/// Some ascending blocks of a table, as one table. It keeps their order, so ties fall as they would in the
/// whole.
class MatchRows final : public RowSource {
public:
    /// The blocks are numbered from `first_row` of the table, which must outlive it.
    MatchRows(const RowSource& table, int64_t first_row, std::span<const RowRange> blocks) : table_(table) {
        for (const RowRange block : blocks) {
            firsts_.push_back(first_row + block.begin);
            starts_.push_back(starts_.back() + block.size());
        }
    }

    [[nodiscard]] int64_t rows() const override { return starts_.back(); }
    [[nodiscard]] int64_t columns() const override { return table_.columns(); }
    [[nodiscard]] ElementType type() const override { return table_.type(); }
    [[nodiscard]] int64_t scratch_bytes(int threads) const override { return table_.scratch_bytes(threads); }
    [[nodiscard]] std::string locate(int64_t row) const override { return table_.locate(table_row(row)); }

    void read(RowRange range, std::byte* out, int threads) const override {
        for (int64_t row = range.begin; row < range.end;) {
            const int64_t count = std::min(range.end, starts_[block_of(row) + 1]) - row;
            table_.read({table_row(row), table_row(row) + count}, out + (row - range.begin) * row_bytes(),
                        threads);
            row += count;
        }
    }

    [[nodiscard]] size_t block_of(int64_t row) const {
        return std::ranges::upper_bound(starts_, row) - starts_.begin() - 1;
    }

    [[nodiscard]] int64_t table_row(int64_t row) const {
        const size_t block = block_of(row);
        return firsts_[block] + row - starts_[block];
    }

    /// The limit that lets in the same of these rows as one that goes by the table's numbers.
    [[nodiscard]] Neighbor own_limit(Neighbor limit) const {
        if (limit == no_neighbor()) return limit;
        const size_t blocks = std::ranges::upper_bound(firsts_, limit.row) - firsts_.begin();
        if (blocks == 0) return {limit.key, 0};
        return {limit.key, std::min(starts_[blocks - 1] + limit.row - firsts_[blocks - 1], starts_[blocks])};
    }

private:
    const RowSource& table_;
    /// Where each block begins in the table, and here. The latter has one more.
    std::vector<int64_t> firsts_;
    std::vector<int64_t> starts_{0};
};

}  // namespace knn
