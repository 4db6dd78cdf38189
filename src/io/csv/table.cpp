#include "io/csv/table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/error.hpp"

namespace knn::csv {
namespace {

template <typename Integer>
std::optional<Integer> whole_number(std::string_view text) {
    if (text.starts_with('+')) text.remove_prefix(1);
    Integer value = 0;
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, value);
    if (error != std::errc{} || end != last) return std::nullopt;
    return value;
}

bool is_boolean(const Cell& cell) {
    return cell.raw.find_first_of("TtFf") == 0;
}

/// Such as 1,234 or 12.345: its mark may as well group thousands.
bool may_be_grouped(std::string_view number) {
    number.remove_prefix(number.find_first_of("+-") == 0 ? 1 : 0);
    const size_t mark = number.find_first_of(",.");
    return mark >= 1 && mark <= 3 && number.size() == mark + 4 && number.front() != '0' &&
           number.find_first_not_of("0123456789", mark + 1) == std::string_view::npos;
}

/// Holds a file's numbers to one decimal mark.
class DecimalMark {
public:
    explicit DecimalMark(const std::string& path) : path_(path) {}

    void see(const Cell& cell, char mark, int64_t line) {
        if (mark == '\0') return;
        if (mark_ == '\0') {
            mark_ = mark;
            first_ = cell.shown();
            line_ = line;
        } else if (mark != mark_) {
            throw InputError(
                fmt::format("{}, line {}: {} and {} on line {} differ in their decimal marks. Use points or "
                            "commas throughout, and no thousands separators.",
                            path_, line, cell.shown(), first_, line_));
        }
        is_certain_ = is_certain_ || !may_be_grouped(cell.raw);
    }

    /// Semicolons go with decimal commas, and other separators with points. With the other mark, a number
    /// must prove that it is one.
    void settle(char separator, std::vector<std::string>& warnings) const {
        if (mark_ == '\0' || is_certain_ || (mark_ == '.' && separator != ';')) return;
        const std::string doubt = fmt::format(
            "{}, line {}: the mark in {} may be decimal or may group thousands, and no other number tells.",
            path_, line_, first_);
        if (mark_ == ',' && separator == ';') {
            warnings.push_back(doubt + " It is taken as decimal.");
            return;
        }
        throw InputError(doubt +
                         " Save it with commas between cells, decimal points, and no thousands separators.");
    }

private:
    const std::string& path_;
    char mark_ = '\0';
    std::string first_;
    int64_t line_ = 0;
    bool is_certain_ = false;
};

bool is_total(const Record& record) {
    const auto first = std::ranges::find_if(record.cells, [](const Cell& cell) { return !cell.raw.empty(); });
    if (first == record.cells.end()) return false;
    const std::string word = loose_name(first->raw);
    return word == "total" || word == "totals" || word == "total:" || word == "grandtotal";
}

}  // namespace

Table::Table(std::string bytes, const HeaderRule& rule, std::string path)
    : path_(std::move(path)),
      text_(decode_text(std::move(bytes), path_)),
      layout_(find_layout(text_.content, rule, path_)) {}

void Table::narrow(const ColumnChoice& choice) {
    if (layout_.headings.empty()) return;
    std::vector<Heading> headings;
    std::vector<size_t> cells;
    for (const Pick& pick : choose_columns(layout_.headings, choice, path_)) {
        headings.push_back(layout_.headings[pick.heading]);
        cells.push_back(layout_.cells[pick.heading]);
    }
    layout_.headings = std::move(headings);
    layout_.cells = std::move(cells);
}

void Table::refuse(const Record& record, const std::string& problem) const {
    throw InputError(fmt::format("{}, line {}: {}", path_, record.line, problem));
}

void Table::refuse_cell(const Record& record, size_t column) const {
    const Cell& cell = record.cells[layout_.cells[column]];
    const std::string& name = layout_.headings[column].name;
    if (cell.is_missing()) {
        refuse(record, fmt::format("the value in column {} is missing{}. Fill it in, remove the row, or "
                                   "leave the column out with --columns.",
                                   name, cell.raw.empty() ? "" : " (" + cell.shown() + ')'));
    }
    refuse(record,
           fmt::format(
               "{} in column {} is not a number. Write plain numbers, without units or thousands separators, "
               "or choose the columns that have them with --columns.",
               cell.shown(), name));
}

void Table::check_shape(const Record& record) const {
    if (record.has_stray_quote)
        refuse(record, "a quote is not closed. Close it, or double it inside a quoted cell.");
    const size_t filled = record.filled();
    if (filled > layout_.width || record.cells.size() < layout_.width) {
        refuse(record, fmt::format("the row starting {} has {} cells, and the table has {}. Give every row "
                                   "as many, and remove any notes.",
                                   record.cells.front().shown(),
                                   filled > layout_.width ? filled : record.cells.size(), layout_.width));
    }
    for (const size_t cell : layout_.empty_cells) {
        if (record.cells[cell].raw.empty()) continue;
        refuse(record,
               fmt::format(
                   "{} is in a column that is empty in the first rows. Fill the column in, or remove it.",
                   record.cells[cell].shown()));
    }
}

void Table::for_each_row(const std::function<void(const Record&)>& visit) {
    RecordReader reader(text_.content, layout_.separator, layout_.data_begin, layout_.data_line);
    Record last;
    int64_t emptied_line = 0;  // of separators alone
    bool skipped_inside = false;
    for (Record record; reader.next(record);) {
        if (!record.is_row()) {
            if (emptied_line == 0 && record.is_blank() && record.cells.size() > 1) emptied_line = record.line;
            continue;
        }
        skipped_inside = emptied_line != 0;
        check_shape(record);
        visit(record);
        std::swap(last, record);
    }
    if (is_total(last)) refuse(last, "the last row is a total, and no point. Remove it.");
    if (skipped_inside) {
        layout_.warnings.push_back(
            fmt::format("{}: rows of empty cells, such as line {}, are skipped and get no row number.", path_,
                        emptied_line));
    }
}

Blocks Table::index(int64_t block_bytes) {
    Blocks blocks{text_.encoding, layout_.separator, layout_.cells};
    const std::string_view content = text_.content;
    size_t begin = 0;
    int64_t rows = 0;
    const auto start_block = [&](size_t at) {
        const int64_t before = blocks.starts.empty() ? text_.mark_bytes : blocks.starts.back().offset;
        blocks.starts.push_back(
            {rows, before + stored_bytes(content.substr(begin, at - begin), text_.encoding)});
        begin = at;
    };
    DecimalMark mark(path_);
    for_each_row([&](const Record& record) {
        if (rows == 0 || static_cast<int64_t>(record.begin - begin) >= block_bytes) start_block(record.begin);
        for (size_t column = 0; column < layout_.cells.size(); ++column) {
            const Cell& cell = record.cells[layout_.cells[column]];
            const std::optional<Number> number = cell.number();
            if (!number) refuse_cell(record, column);
            mark.see(cell, number->decimal_mark, record.line);
        }
        ++rows;
    });
    mark.settle(layout_.separator, layout_.warnings);
    start_block(content.size());
    return blocks;
}

ValueKind Table::kind() {
    ValueKind kind = ValueKind::integer;
    bool has_negative = false;
    for_each_row([&](const Record& record) {
        for (size_t column = 0; column < layout_.cells.size(); ++column) {
            const Cell& cell = record.cells[layout_.cells[column]];
            if (cell.raw.empty()) refuse_cell(record, column);
            if (kind == ValueKind::text || cell.is_missing()) continue;
            has_negative = has_negative || cell.raw.starts_with('-');
            if (!cell.number()) {
                kind = ValueKind::text;
            } else if (!is_boolean(cell) && !whole_number<int64_t>(cell.raw)) {
                kind = std::max(
                    kind, whole_number<uint64_t>(cell.raw) ? ValueKind::unsigned_integer : ValueKind::real);
            }
        }
    });
    return kind == ValueKind::unsigned_integer && has_negative ? ValueKind::real : kind;
}

void for_each_block_row(std::string bytes, const Blocks& blocks,
                        const std::function<void(const Record&)>& visit) {
    const std::string text = to_utf8(std::move(bytes), blocks.encoding);
    RecordReader reader(text, blocks.separator);
    for (Record record; reader.next(record);) {
        if (record.is_row()) visit(record);
    }
}

int64_t integer_of(const Cell& cell) {
    if (is_boolean(cell)) return cell.raw.size() == 4 ? 1 : 0;
    if (const std::optional<int64_t> value = whole_number<int64_t>(cell.raw)) return *value;
    return static_cast<int64_t>(whole_number<uint64_t>(cell.raw).value_or(0));
}

}  // namespace knn::csv
