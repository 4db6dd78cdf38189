#pragma once

#include <map>
#include <mutex>

#include "storage/arrow/column.hpp"
#include "storage/input/parquet/pages.hpp"

namespace knn::parquet_input {

/// The rows of one column in one row group. Where all its lists have one length, a row's number tells which
/// page holds it. Otherwise the lists are measured once. Several threads may call it at once.
class ColumnChunk {
public:
    /// `rows` are the group's in the file. A level of a list is an item from the definition level
    /// `item_level` on.
    ColumnChunk(Pages pages, const std::string& path, RowRange rows, int16_t item_level)
        : pages_(std::move(pages)), path_(path), rows_(rows), item_level_(item_level) {}

    [[nodiscard]] const Pages& pages() const { return pages_; }
    /// As ColumnFile::first_length().
    [[nodiscard]] int64_t first_length() const;
    /// Of some of its rows, which count from the start of the file.
    void read(const columnar::Column& column, RowRange rows,
              const std::function<void(columnar::Values&)>& visit);

private:
    /// From each of these rows on, so many more levels lie before a row than if all had the column's width.
    using Surplus = std::map<int64_t, int64_t>;

    /// Calls visit(row, levels, has_items) for each row, until that returns false.
    void for_each_list(const std::function<bool(int64_t, int64_t, bool)>& visit) const;
    [[nodiscard]] const Surplus& measure_lists(int64_t width);
    /// False if it meets a row that is not where `surplus` says.
    bool try_to_read(const columnar::Column& column, RowRange rows, const Surplus& surplus,
                     const std::function<void(columnar::Values&)>& visit) const;

    Pages pages_;
    const std::string& path_;
    RowRange rows_;
    int16_t item_level_;
    std::mutex mutex_;  ///< guards the member below, which is set once
    std::optional<Surplus> surplus_;
};

}  // namespace knn::parquet_input
