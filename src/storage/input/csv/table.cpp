#include "storage/input/csv/table.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

namespace knn::csv {
namespace {

/// Without its sign.
std::string_view digits_of(const Cell& cell) {
    return cell.raw.substr(std::min(cell.raw.find_first_of("0123456789,."), cell.raw.size()));
}

void check_shape(const Bytes& bytes, const Table& table, const Record& row) {
    check_quotes(bytes, row, table.blocks.separator);
    if (!table.fits(row)) {
        bytes.refuse(
            row.line,
            "'{}' has {} cells, and the table has {}. Give every row and the headings as many, "
            "close every quote, and put '# ' before a title or note. Decimal commas need a first line sep=;",
            printable(row.text), row.filled() > table.width ? row.filled() : row.cells.size(), table.width);
    }
    // Headings that start with a number could be a point too.
    if (table.heading && row.text == table.heading->text && table.width > 1 && !row.cells[0].number())
        bytes.refuse(row.line, "the headings are repeated. Remove the line.");
}

/// What lies between a row and the one before it.
struct Interval {
    bool has_comment = false;
    int64_t empty_rows = 0;  ///< none unless Request::missing_is_nan
};

void for_each_row(const Bytes& bytes, const Table& table, const Request& request,
                  const std::function<void(const Record& row, Interval before)>& visit) {
    RecordReader reader(bytes, table.blocks, {table.first.offset, bytes.size}, table.first.line);
    const bool blank_is_gap = table.width == 1 && !request.use;  // among labels, a gap shows in their number
    int64_t blank_line = 0;  // a missing value or a mere space, unless the table ends there
    int64_t gap_line = 0;    // a row of missing values, likewise
    int64_t mark_line = 0;   // a row that is perhaps commented out, unless all start so
    bool has_plain_row = false;
    Interval before;
    Record last;
    for (Record row; reader.next(row);) {
        const Cell& first = row.cells[0];
        if (row.is_blank() && !blank_is_gap) continue;
        if (row.is_blank() && blank_line == 0) blank_line = row.line;
        if (row.filled() == 0 && before.empty_rows++ == 0) gap_line = row.line;
        before.has_comment = before.has_comment || table.is_comment(row);
        if (row.filled() == 0 || table.is_comment(row)) continue;
        if (blank_line != 0) {
            bytes.refuse(blank_line,
                         "the line is blank, so a value may be missing. Fill it in, remove the line, or "
                         "write NA on it and pass --skip-invalid.");
        }
        if (before.empty_rows > 0 && !request.missing_is_nan) {
            bytes.refuse(gap_line, "the values are missing. Fill them in, {}or remove the line.",
                         request.use ? "" : "pass --skip-invalid, ");
        }
        check_shape(bytes, table, row);
        const bool is_marked = !first.quoted && (first.raw.starts_with('#') || first.raw.starts_with('%') ||
                                                 first.raw.starts_with("//"));
        const bool is_word = table.declared_rows || first.raw.find_first_not_of("#%/") == first.raw.npos;
        if (is_marked && !is_word && !first.is_missing()) mark_line = row.line;
        has_plain_row = has_plain_row || !is_marked;
        if (mark_line != 0 && has_plain_row)
            bytes.refuse(mark_line,
                         "the row may be commented out. Remove it if so, or else quote its first cell.");
        visit(row, std::exchange(before, {}));
        if (blank_is_gap && row.precedes_blank_line) blank_line = row.line + 1;
        std::swap(last, row);
    }
    if (!last.has_number() || table.declared_rows) return;
    const std::string word = loose_name(last.cells[last.cells[0].raw.empty() ? 1 : 0].raw);
    if (word == "total" || word == "totals" || word == "total:" || word == "grandtotal")
        bytes.refuse(last.line, "the last row is a total. Remove it.");
}

bool is_spelled_plainly(const Cell& cell, int64_t integer) {
    return cell.raw == (cell.raw.starts_with('-') ? std::to_string(integer)
                                                  : std::to_string(static_cast<uint64_t>(integer)));
}

ValueKind kind_of_labels(const Bytes& bytes, const Table& table, const Request& request) {
    ValueKind kind = ValueKind::integer;
    bool has_negative = false;
    for_each_row(bytes, table, request, [&](const Record& row, Interval /*before*/) {
        for (const size_t index : table.blocks.cells) {
            const Cell& cell = row.cells[index];
            if (cell.is_missing()) continue;
            const std::optional<double> value = cell.number();
            const std::optional<int64_t> integer = integer_of(cell);
            // As numbers, the codes 01 and 1, or "7.1" and "7.10", would be one class.
            const bool is_padded =
                digits_of(cell).starts_with('0') && Cell{digits_of(cell).substr(1, 1)}.is_whole();
            if (!value || is_padded || (cell.quoted && *value != std::trunc(*value))) kind = ValueKind::text;
            if (integer && *integer < 0 && value > 0) kind = std::max(kind, ValueKind::unsigned_integer);
            if (!integer) kind = std::max(kind, ValueKind::real);
            if (request.use == LabelUse::ids && !(integer && is_spelled_plainly(cell, *integer)))
                kind = ValueKind::text;
            has_negative = has_negative || (value && *value < 0);
        }
    });
    if (kind != ValueKind::unsigned_integer || !has_negative) return kind;
    return request.use == LabelUse::ids ? ValueKind::text : ValueKind::real;
}

/// What is wrong with a chosen cell, and the remedy. Empty if nothing is.
std::string fault_of(const Cell& cell, const Table& table, std::optional<LabelUse> use) {
    if (!cell.quoted && cell.raw.starts_with('"') && std::ranges::count(cell.raw, '"') % 2 == 1 &&
        table.blocks.separator != blanks)
        return "has a quote that is not closed. Close it, or double it inside a quoted cell.";
    if (table.kind == ValueKind::text) {
        if (cell.raw.empty() || (cell.is_missing(true) && !cell.quoted && !table.declared_rows))
            return "is missing. Fill it in or, if it is the name of a class, put it in quotes.";
        return is_utf8(cell.raw) ? "" : fmt::format("is not UTF-8. {}", save_as_utf8);
    }
    const char* const choose =
        use ? "choose other columns with PATH:NAME." : "choose other columns with --columns.";
    const std::optional<double> value = cell.number();
    // NaN is refused only where it is used, which a range of rows can avoid.
    if (!value || (table.kind != ValueKind::real && cell.is_missing())) {
        if (cell.is_missing())
            return fmt::format("is missing. Fill it in, remove the row, {}or {}",
                               use ? "" : "pass --skip-invalid, ", choose);
        return fmt::format(
            "is not a number. Write plain numbers, without units or thousands separators, or {}", choose);
    }
    if (std::fabs(*value) < 0x1p53 || table.kind != ValueKind::real || use == LabelUse::numbers ||
        !cell.is_whole() || cell.raw.ends_with(fmt::format("{:.0f}", std::fabs(*value))))
        return "";
    return fmt::format(
        "is an integer that float64 would round. Subtract an offset, append e0 to let it be rounded, or {}",
        choose);
}

/// Such as 1,234 or 12.345: its mark may as well group thousands.
bool may_be_grouped(std::string_view digits) {
    const size_t mark = digits.find_first_of(",.");
    return mark >= 1 && mark <= 3 && digits.size() == mark + 4 && digits[0] != '0' &&
           Cell{digits.substr(mark + 1)}.is_whole();
}

}  // namespace

Table check_table(const Bytes& bytes, const Request& request, int64_t block_bytes) {
    Table table;
    find_layout(bytes, request, table);
    if (request.use == LabelUse::classes || request.use == LabelUse::ids)
        table.kind = kind_of_labels(bytes, table, request);
    if (request.use == LabelUse::text) table.kind = ValueKind::text;
    std::vector<BlockStart>& starts = table.blocks.starts;
    int64_t rows = 0;
    char mark = '\0';  // that of the first number with a point or comma
    std::string marked;
    int64_t marked_line = 0;
    bool is_decimal = false;
    for_each_row(bytes, table, request, [&](const Record& row, Interval before) {
        if (before.empty_rows > 0) starts.push_back({rows, row.offset});
        rows += before.empty_rows;
        if (rows++ == 0 || before.has_comment || before.empty_rows > 0 ||
            row.offset - starts.back().offset >= block_bytes)
            starts.push_back({rows - 1, row.offset});
        for (size_t i = 0; i < table.headings.size(); ++i) {
            const Cell& cell = row.cells[table.blocks.cells[i]];
            if (request.missing_is_nan && cell.is_missing()) continue;
            if (const std::string fault = fault_of(cell, table, request.use); !fault.empty())
                bytes.refuse(row.line, "'{}' in column {} {}", printable(cell.raw), table.headings[i].name,
                             fault);
            const char own = cell.raw.find('.') != cell.raw.npos ? '.' : ',';
            if (table.kind == ValueKind::text || cell.raw.find(own) == cell.raw.npos) continue;
            if (mark == '\0')
                std::tie(mark, marked_line, marked) = std::tuple(own, row.line, printable(cell.raw));
            if (own != mark) {
                bytes.refuse(row.line,
                             "'{}' and '{}' on line {} differ in their decimal marks. Use points or commas "
                             "throughout, and no thousands separators.",
                             printable(cell.raw), marked, marked_line);
            }
            // Semicolons come from countries where a point groups thousands.
            is_decimal = is_decimal || (own == '.' && table.blocks.separator != ';') ||
                         !may_be_grouped(digits_of(cell));
        }
        if (table.doubt.empty()) return;
        bytes.refuse(row.line, "the row {}, so it may be more headings. Remove it if so, or else {}.",
                     table.doubt,
                     request.header ? "remove the headings and pass --header no" : "pass --header yes");
    });
    starts.push_back({rows, bytes.size});
    if (table.declared_rows.value_or(rows) != rows)
        bytes.refuse(1, "the count is not that of the {} words. Copy the file again, or correct the count.",
                     rows);
    if (mark == '\0' || is_decimal) return table;
    bytes.refuse(marked_line,
                 "the mark in '{}' may be decimal or may group thousands, and no other number tells. "
                 "Remove thousands separators or, if it is decimal, append a 0 to this number.",
                 marked);
}

void read_cells(const Bytes& bytes, const Blocks& blocks, RowRange rows, RowRange columns,
                const std::function<bool(const Cell&)>& visit) {
    const auto check = [&](bool is_same) {
        if (!is_same)
            throw InputError(bytes.path + " changed while it was read. Run again once it is whole.");
    };
    Record record;
    for (auto start = std::ranges::upper_bound(blocks.starts, rows.begin, {}, &BlockStart::row) - 1;
         start->row < rows.end; ++start) {
        RecordReader reader(bytes, blocks, {start[0].offset, start[1].offset});
        const bool is_empty = start[0].offset == start[1].offset;
        for (int64_t row = start->row; row < std::min(rows.end, start[1].row);) {
            check(is_empty || reader.next(record));
            if ((!is_empty && record.is_blank()) || row++ < rows.begin) continue;
            for (const size_t cell : std::span(blocks.cells).subspan(columns.begin, columns.size()))
                check(is_empty ? visit({}) : cell < record.cells.size() && visit(record.cells[cell]));
        }
    }
}

std::optional<int64_t> integer_of(const Cell& cell) {
    const double value = cell.number().value_or(NAN);
    const std::string_view digits = digits_of(cell);
    uint64_t size = value == 1 ? 1 : 0;
    const bool is_read =
        std::from_chars(digits.data(), digits.data() + digits.size(), size).ec == std::errc{};
    if (!std::isfinite(value) || (!digits.empty() && !(is_read && cell.is_whole()))) return std::nullopt;
    if (value < 0 && size > uint64_t{1} << 63U) return std::nullopt;
    return static_cast<int64_t>(value < 0 ? 0 - size : size);
}

}  // namespace knn::csv
