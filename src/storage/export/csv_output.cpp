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

void append_cell(std::string& lines, ValueKind kind, const Cells& cells, size_t line) {
    if (kind == ValueKind::text) return append_text(lines, cells.texts[line]);
    std::array<char, 32> digits;
    char* end = digits.data();
    if (kind == ValueKind::integer) end = fmt::format_to(end, FMT_COMPILE("{}"), cells.integers[line]);
    if (kind == ValueKind::unsigned_integer)
        end = fmt::format_to(end, FMT_COMPILE("{}"), static_cast<uint64_t>(cells.integers[line]));
    // The shortest text that gives the same bits again.
    if (kind == ValueKind::real) end = fmt::format_to(end, FMT_COMPILE("{}"), cells.reals[line]);
    const std::string_view number(digits.data(), end);
    lines += number;
    // Readers would take a column of whole distances for integers.
    if (kind == ValueKind::real && number.find_first_of(".en") == number.npos) lines += ".0";
}

}  // namespace

std::string csv_lines(std::span<const OutputColumn> columns, std::span<const Cells> cells) {
    std::string lines;
    for (size_t line = 0; line < cells.front().size(); ++line) {
        for (size_t i = 0; i < cells.size(); ++i) {
            if (!cells[i].lacks(line)) append_cell(lines, columns[i].kind, cells[i], line);
            lines += i + 1 == cells.size() ? '\n' : ',';
        }
    }
    return lines;
}

void write_csv(const PartialFile& file, std::span<const OutputColumn> columns, const Pieces& pieces,
               const Destination& destination) {
    int64_t bytes = 0;
    const auto write = [&](std::string_view lines) {
        file.write(bytes, lines.data(), std::ssize(lines));
        bytes += std::ssize(lines);
    };
    std::string headings;
    for (const OutputColumn& column : columns)
        headings += column.name + (&column == &columns.back() ? '\n' : ',');
    write(headings);
    destination.take(pieces, write);
}

}  // namespace knn
