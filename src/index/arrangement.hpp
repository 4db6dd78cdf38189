#pragma once

#include <optional>

#include "core/lens.hpp"
#include "index/table.hpp"

namespace knn {

/// Which of a table's rows are searched, and in what order. At first it is all of a range, as they lie.
///
/// Where a query wants only its own group, both sides are sorted into *bundles* of whole groups, and each
/// bundle of queries meets just one of rows. Within a bundle rows keep their order, so ties fall as they
/// should.
class Arrangement {
public:
    Arrangement(const Table& table, Metric metric, RowRange range);
    Arrangement(const Arrangement&) = delete;
    Arrangement& operator=(const Arrangement&) = delete;

    [[nodiscard]] const Table& table() const { return table_; }
    [[nodiscard]] const Lens& lens() const { return *lens_; }
    /// These are the lens's rows, as is everything below.
    [[nodiscard]] RowRange range() const { return is_picked_ ? RowRange{0, std::ssize(picks_)} : range_; }
    [[nodiscard]] bool is_picked() const { return is_picked_; }
    [[nodiscard]] bool is_on_device() const { return lens_->is_clear() && table_.is_on_device(); }
    /// From row 0 on. Null if the table has none.
    [[nodiscard]] const int32_t* groups() const {
        return is_picked_ ? picked_groups_.data() : table_.groups().data();
    }
    [[nodiscard]] int64_t own_bytes() const;

    /// Takes in the table's rows up to `end`, without the invalid ones if it `skips` them. It undoes bundles.
    void extend(int64_t end, bool skips, int threads);
    /// Lets go of the table's rows from `end` on. It undoes bundles.
    void cut(int64_t end);

    struct Repeat {
        int64_t row;
        int64_t first;
    };
    /// Drops rows that equal an earlier one, group and all, if a sample shows that there are very many.
    /// Returns their numbers in the table.
    std::vector<Repeat> drop_repeats();

    /// The highest group of each bundle, for bundles of about so many rows or more.
    [[nodiscard]] std::vector<int32_t> choose_bundles(int64_t least_rows) const;
    /// The table must be in the host's memory. No bounds undo it.
    void bundle(const std::vector<int32_t>& bounds);
    [[nodiscard]] const std::vector<int32_t>& bounds() const { return bounds_; }
    /// Without bounds, the whole range is one.
    [[nodiscard]] std::vector<RowRange> bundles() const;

private:
    /// Makes the picks explicit.
    void pick();
    /// After the picks have changed.
    void refresh();

    const Table& table_;
    Metric metric_;
    RowRange range_;
    bool is_picked_ = false;
    std::vector<int64_t> picks_;
    std::vector<int32_t> picked_groups_;
    std::vector<int32_t> bounds_;
    std::vector<int64_t> bundle_ends_;
    std::optional<Lens> lens_;
};

}  // namespace knn
