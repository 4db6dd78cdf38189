#pragma once

// Splits a file into records and cells, a piece at a time. Bad input throws InputError.

#include <fmt/format.h>

#include <functional>
#include <memory>
#include <optional>

#include "core/error.hpp"
#include "core/rows.hpp"
#include "storage/input/csv/blocks.hpp"
#include "storage/shard/unicode.hpp"

namespace knn::csv {

/// As a separator: any run of spaces and tabs.
inline constexpr char blanks = ' ';
/// As a separator: each line is one cell.
inline constexpr char no_separator = '\n';

struct Bytes {
    std::string path;
    int64_t size = 0;
    std::function<void(int64_t offset, int64_t bytes, std::byte* out)> read;

    [[noreturn]] void refuse(int64_t line, std::string_view problem, const auto&... values) const {
        throw InputError(fmt::format("{}, line {}: ", path, line) +
                         fmt::vformat(problem, fmt::make_format_args(values...)));
    }
};

struct Cell {
    std::string_view raw;  ///< without the quotes and the spaces around it
    bool quoted = false;

    /// With doubled quotes undone. It need not be UTF-8.
    [[nodiscard]] std::string text() const;
    /// True and false are numbers, and so are NaN and infinity.
    [[nodiscard]] std::optional<double> number() const;
    /// Digits, perhaps after a sign.
    [[nodiscard]] bool is_whole() const;
    /// Empty, or a word such as NA or #REF!. Some, such as None, are ordinary words among words.
    [[nodiscard]] bool is_missing(bool among_words = false) const;
    [[nodiscard]] bool is_text() const { return !is_missing() && !number(); }
};

struct Record {
    int64_t line = 1;
    int64_t offset = 0;  ///< in the file's bytes
    std::string_view text;
    std::vector<Cell> cells;  ///< at least one
    bool precedes_blank_line = false;
    std::shared_ptr<const std::string> buffer;  ///< keeps the views valid

    /// The number of cells, without the empty ones at the end.
    [[nodiscard]] size_t filled() const;
    [[nodiscard]] bool has_number() const;
    [[nodiscard]] bool is_blank() const { return cells.size() == 1 && !cells[0].quoted && filled() == 0; }
    [[nodiscard]] bool starts_with_hash() const { return !cells[0].quoted && cells[0].raw.starts_with('#'); }
};

/// Lines end in LF, CRLF or CR. A quote that no other closes at the end of a cell is an ordinary character.
class RecordReader {
public:
    RecordReader(const Bytes& bytes, const Blocks& form, RowRange part, int64_t line = 1)
        : bytes_(bytes), form_(form), unread_(part), offset_(part.begin), line_(line) {}

    /// False at the end of the part.
    bool next(Record& record);

private:
    void read_more();

    const Bytes& bytes_;
    const Blocks& form_;
    RowRange unread_;
    int64_t offset_;
    int64_t line_;
    std::shared_ptr<const std::string> buffer_;
    std::string_view rest_;
};

/// Refuses a record whose quoted cell runs over lines that each look like a row.
void check_quotes(const Bytes& bytes, const Record& record, char separator);

/// As it is if that is UTF-8, and otherwise with escapes such as \xe9. Cut short after `most_bytes`.
std::string printable(std::string_view text, size_t most_bytes = 40);

inline constexpr std::string_view save_as_utf8 =
    "Save it as UTF-8, or convert it from its own encoding, as with iconv -f WINDOWS-1252 -t UTF-8.";

}  // namespace knn::csv
