#pragma once

// A text table, by the rules of docs/text-tables.md. Bad input throws InputError, naming the line.

#include "storage/input/csv/records.hpp"
#include "storage/shard/columns.hpp"
#include "storage/shard/scalar.hpp"

namespace knn::csv {

struct Request {
    std::optional<bool> header;
    std::vector<ColumnChoice> choices;  ///< each narrows what the one before left
    std::optional<LabelUse> use;        ///< empty for points
    bool missing_is_nan = false;        ///< only for points
    bool takes_any_column = false;      ///< even one that looks like an id
};

/// What the comments at the top of an astronomer's table say of it.
struct Preamble {
    bool is_ecsv = false;  ///< astropy's format, which has one line of headings
    char separator = '\0';
    /// By SExtractor's lines such as "# 3 FLUX_APER", where a vector has only its first column listed.
    std::vector<std::string> names;
};

struct Table {
    Blocks blocks;
    Preamble preamble;
    std::vector<Heading> headings;       ///< of the chosen columns; 0, 1, 2 and so on if the file has none
    std::vector<std::string> all_names;  ///< the headings before any columns were chosen
    size_t width = 1;                    ///< cells in a row; empty ones may follow
    std::vector<size_t> numeric_cells;   ///< of the columns that mostly hold numbers
    bool has_id_column = false;
    bool starts_with_number = false;  ///< as most rows do
    std::optional<Record> heading;
    Record first;                          ///< the data starts here
    std::optional<int64_t> declared_rows;  ///< by the count line of word vectors
    std::string doubt;                 ///< why the first row, although below headings, may be more of them
    ValueKind kind = ValueKind::real;  ///< for labels, the narrowest that keeps them apart

    [[nodiscard]] bool fits(const Record& row) const {
        return row.filled() <= width && width <= row.cells.size();
    }
    /// For certain. Other records that start with # may be comments too.
    [[nodiscard]] bool is_comment(const Record& record) const;
};

/// Checks every row, and cuts the rows into blocks of about `block_bytes`.
Table check_table(const Bytes& bytes, const Request& request, int64_t block_bytes);

/// `text` is all but the byte-order mark.
Preamble read_preamble(const Bytes& bytes, const Blocks& form, RowRange text);

/// Its first step, which sets the encoding, the preamble, the separator and the width. Returns the first
/// records that are not blank, and then a blank one at the place where they end.
std::vector<Record> take_sample(const Bytes& bytes, Table& table);
/// Its second step, which tells titles, headings and an index from the data.
void find_layout(const Bytes& bytes, const Request& request, Table& table);

/// Shows cells row by row. `visit` returns false for one that check_table() would not have passed.
void read_cells(const Bytes& bytes, const Blocks& blocks, RowRange rows, RowRange columns,
                const std::function<bool(const Cell&)>& visit);

/// True and false are integers. An unsigned one is to be cast from the result.
std::optional<int64_t> integer_of(const Cell& cell);

}  // namespace knn::csv
