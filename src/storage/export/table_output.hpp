#pragma once

// Tables for people and their tools, as CSV or Parquet.

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "storage/export/destination.hpp"
#include "storage/shard/label_shard.hpp"

namespace knn {

enum class TableFormat { csv, parquet };

/// By the extension. Empty for any other file.
std::optional<TableFormat> table_format_of(const std::string& path);
/// Throws InputError if this build cannot write it.
void check_table_format(TableFormat format);

struct OutputColumn {
    std::string name;
    ValueKind kind = ValueKind::integer;
};

/// One column of some lines.
struct Cells : LabelValues {
    /// Empty if none is. Such a cell has a value too, which means nothing.
    std::vector<uint8_t> is_absent;

    [[nodiscard]] size_t size() const { return integers.size() + reals.size() + texts.size(); }
    [[nodiscard]] bool lacks(size_t line) const { return !is_absent.empty() && is_absent[line] != 0; }

    friend auto encoded_members(Cells& cells) {
        return std::tie(cells.integers, cells.reals, cells.texts, cells.is_absent);
    }
};

struct TableLayout {
    TableFormat format = TableFormat::csv;
    std::vector<OutputColumn> columns;

    /// Some lines as a piece. Text is UTF-8.
    [[nodiscard]] std::string piece_of(const std::vector<Cells>& cells) const;
};

/// On every rank. `lines` is how many there are at least. `check` runs on the writer before the file appears.
void write_table(
    const TableLayout& layout, const Pieces& pieces, double lines, const Destination& destination,
    const std::function<void()>& check = [] {});

// What those two are made of.
std::string csv_lines(std::span<const OutputColumn> columns, std::span<const Cells> cells);
void write_csv(const PartialFile& file, std::span<const OutputColumn> columns, const Pieces& pieces,
               const Destination& destination);
void write_parquet(const PartialFile& file, std::span<const OutputColumn> columns, const Pieces& pieces,
                   const Destination& destination);

}  // namespace knn
