#pragma once

// Splits text into records and cells, and reads what a cell holds.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace knn::csv {

/// As a separator: any run of spaces and tabs.
inline constexpr char blanks = ' ';
/// As a separator: each line is one cell.
inline constexpr char no_separator = '\n';

struct Number {
    double value = 0;
    char decimal_mark = '\0';  ///< a point, a comma, or none
};

struct Cell {
    std::string_view raw;  ///< without the quotes and the spaces around it
    bool quoted = false;

    /// In UTF-8, with doubled quotes undone.
    [[nodiscard]] std::string text() const;
    /// In quotes and cut short, for a message.
    [[nodiscard]] std::string shown() const;
    /// True and false are numbers, and so are NaN and infinity.
    [[nodiscard]] std::optional<Number> number() const;
    /// Empty, or a word such as NA or #REF!.
    [[nodiscard]] bool is_missing() const;
};

struct Record {
    int64_t line = 1;
    size_t begin = 0;  ///< in the text
    std::vector<Cell> cells;
    /// A quote is never closed, or runs over lines to one that does not end a cell.
    bool has_stray_quote = false;

    /// The number of cells, without the empty ones at the end.
    [[nodiscard]] size_t filled() const;
    /// Nothing but separators and spaces.
    [[nodiscard]] bool is_blank() const;
    /// Neither blank nor a comment.
    [[nodiscard]] bool is_row() const;
};

/// Lines end in LF, CRLF or CR. The records refer to the text.
class RecordReader {
public:
    RecordReader(std::string_view text, char separator, size_t begin = 0, int64_t line = 1)
        : text_(text), separator_(separator), at_(begin), line_(line) {}

    /// False at the end of the text. A record has at least one cell.
    bool next(Record& record);

    [[nodiscard]] size_t position() const { return at_; }
    [[nodiscard]] int64_t line() const { return line_; }

private:
    [[nodiscard]] bool at_line_end() const {
        return at_ == text_.size() || text_[at_] == '\n' || text_[at_] == '\r';
    }
    [[nodiscard]] bool at_cell_end() const;
    void skip_spaces();
    Cell read_cell(Record& record);

    std::string_view text_;
    char separator_;
    size_t at_;
    int64_t line_;
};

}  // namespace knn::csv
