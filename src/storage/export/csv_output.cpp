// The part of table_output.hpp that writes CSV.

#include <fmt/compile.h>
#include <fmt/format.h>

#include <array>

#include "storage/export/table_output.hpp"

namespace knn {
namespace {

/// Apostrophes are looked through, so that two texts never become the same cell.
bool looks_like_formula(std::string_view text) {
    const size_t start = text.find_first_not_of("' ");
    return start != text.npos && std::string_view("=+-@\t\r\n").find(text[start]) != text.npos;
}

void append_text(std::string& lines, std::string_view text) {
    // In some countries, spreadsheets split at semicolons.
    const bool is_quoted = text.empty() || text.front() == ' ' || text.front() == '#' || text.back() == ' ' ||
                           text.find_first_of("\",;\t\r\n") != text.npos;
    if (is_quoted) lines += '"';
    if (looks_like_formula(text)) lines += '\'';
    for (const char letter : text) lines.append(letter == '"' ? 2 : 1, letter);
    if (is_quoted) lines += '"';
}

class CsvOutput final : public TableOutput {
public:
    CsvOutput(std::unique_ptr<PartialFile> file, std::vector<OutputColumn> columns)
        : file_(std::move(file)), columns_(std::move(columns)) {
        for (const OutputColumn& column : columns_)
            lines_ += column.name + (&column == &columns_.back() ? '\n' : ',');
        write_lines();
    }

    void append(std::span<const Cells> columns) override {
        for (size_t line = 0; line < columns.front().size(); ++line) {
            for (size_t i = 0; i < columns.size(); ++i) {
                if (!columns[i].lacks(line)) append_cell(columns_[i].kind, columns[i], line);
                lines_ += i + 1 == columns.size() ? '\n' : ',';
            }
        }
        write_lines();
    }

    void commit() override { file_->commit(); }

private:
    void append_cell(ValueKind kind, const Cells& cells, size_t line) {
        if (kind == ValueKind::text) return append_text(lines_, cells.texts[line]);
        std::array<char, 32> digits;
        char* end = digits.data();
        if (kind == ValueKind::integer) end = fmt::format_to(end, FMT_COMPILE("{}"), cells.integers[line]);
        if (kind == ValueKind::unsigned_integer)
            end = fmt::format_to(end, FMT_COMPILE("{}"), static_cast<uint64_t>(cells.integers[line]));
        // The shortest text that gives the same bits again.
        if (kind == ValueKind::real) end = fmt::format_to(end, FMT_COMPILE("{}"), cells.reals[line]);
        const std::string_view number(digits.data(), end);
        lines_ += number;
        // Readers would take a column of whole distances for integers.
        if (kind == ValueKind::real && number.find_first_of(".en") == number.npos) lines_ += ".0";
    }

    void write_lines() {
        file_->write(bytes_, lines_.data(), std::ssize(lines_));
        bytes_ += std::ssize(lines_);
        lines_.clear();
    }

    std::unique_ptr<PartialFile> file_;
    std::vector<OutputColumn> columns_;
    std::string lines_;
    int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<TableOutput> open_csv(std::unique_ptr<PartialFile> file, std::vector<OutputColumn> columns) {
    return std::make_unique<CsvOutput>(std::move(file), std::move(columns));
}

}  // namespace knn
