#include "io/csv/records.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>

#include "io/columns.hpp"
#include "io/csv/text.hpp"

namespace knn::csv {
namespace {

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view no_break_space = "\xC2\xA0";
    const auto is_space = [](char letter) { return letter == ' ' || letter == '\t'; };
    while (!text.empty() && (is_space(text.front()) || text.starts_with(no_break_space))) {
        text.remove_prefix(is_space(text.front()) ? 1 : 2);
    }
    while (!text.empty() && (is_space(text.back()) || text.ends_with(no_break_space))) {
        text.remove_suffix(is_space(text.back()) ? 1 : 2);
    }
    return text;
}

bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

/// As C++ spells a number.
std::optional<double> plain_number(std::string_view text) {
    double value = 0;
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data(), last, value);
    if (error == std::errc::invalid_argument || end != last) return std::nullopt;
    // Out of range: strtod() gives the zero or the infinity.
    return error == std::errc{} ? value : std::strtod(std::string(text).c_str(), nullptr);
}

/// With a plus, a typographic minus, a decimal comma, or Fortran's D for the exponent.
std::optional<Number> respelled_number(std::string_view raw) {
    constexpr std::string_view minus = "\xE2\x88\x92";
    std::string text(raw);
    if (text.starts_with(minus)) text.replace(0, minus.size(), 1, '-');
    if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
    char mark = text.find('.') == std::string::npos ? '\0' : '.';
    for (size_t i = 0; i + 1 < text.size(); ++i) {
        if (text[i] == ',' && is_digit(text[i + 1])) {
            mark = ',';
            text[i] = '.';
        } else if ((text[i] == 'D' || text[i] == 'd') && (text[i + 1] == '+' || text[i + 1] == '-')) {
            text[i] = 'e';
        }
    }
    const std::optional<double> value = plain_number(text);
    if (!value) return std::nullopt;
    return Number{*value, mark};
}

}  // namespace

std::string Cell::text() const {
    std::string plain;
    for (size_t i = 0; i < raw.size(); ++i) {
        plain += raw[i];
        if (quoted && raw[i] == '"') ++i;
    }
    return as_unicode(plain);
}

std::string Cell::shown() const {
    constexpr size_t most_bytes = 40;
    std::string start = text();
    if (start.size() > most_bytes) {
        size_t end = most_bytes;
        while ((static_cast<uint8_t>(start[end]) & 0xc0U) == 0x80) --end;
        start.resize(end);
        start += "...";
    }
    std::ranges::replace_if(
        start, [](char letter) { return static_cast<uint8_t>(letter) < ' '; }, ' ');
    return '\'' + start + '\'';
}

std::optional<Number> Cell::number() const {
    if (const std::optional<double> value = plain_number(raw)) {
        return Number{*value, raw.find('.') == std::string_view::npos ? '\0' : '.'};
    }
    if (raw == "True" || raw == "TRUE" || raw == "true") return Number{1};
    if (raw == "False" || raw == "FALSE" || raw == "false") return Number{0};
    return respelled_number(raw);
}

bool Cell::is_missing() const {
    constexpr std::array<std::string_view, 9> words{"na",   "n/a", "#n/a", "<na>", "null",
                                                    "none", "-",   "?",    "."};
    // A spreadsheet's errors, such as #DIV/0! and #NAME?.
    if (raw.starts_with('#') && raw.size() <= 7 && (raw.ends_with('!') || raw.ends_with('?'))) return true;
    return raw.empty() || (raw.size() <= 4 && std::ranges::count(words, loose_name(raw)) > 0);
}

size_t Record::filled() const {
    size_t count = cells.size();
    while (count > 0 && cells[count - 1].raw.empty()) --count;
    return count;
}

bool Record::is_blank() const {
    // In a table of one column, "" is how a missing value is written.
    return filled() == 0 && !(cells.size() == 1 && cells.front().quoted);
}

bool Record::is_row() const {
    const Cell& first = cells.front();
    if (first.quoted || !(first.raw == "#" || first.raw.starts_with("# "))) return !is_blank();
    return std::ranges::any_of(cells, [](const Cell& cell) { return cell.number().has_value(); });
}

bool RecordReader::at_cell_end() const {
    return at_line_end() || text_[at_] == separator_ || (separator_ == blanks && text_[at_] == '\t');
}

void RecordReader::skip_spaces() {
    while (at_ < text_.size() && (text_[at_] == ' ' || (text_[at_] == '\t' && separator_ != '\t'))) ++at_;
}

Cell RecordReader::read_cell(Record& record) {
    const size_t begin = at_;
    if (at_ < text_.size() && text_[at_] == '"') {
        size_t close = text_.find('"', begin + 1);
        while (close != std::string_view::npos && text_.substr(close, 2) == "\"\"")
            close = text_.find('"', close + 2);
        if (close != std::string_view::npos) {
            const std::string_view inside = text_.substr(begin + 1, close - begin - 1);
            at_ = close + 1;
            if (separator_ != blanks) skip_spaces();
            if (at_cell_end()) {
                const auto feeds = std::ranges::count(inside, '\n');
                line_ += feeds > 0 ? feeds : std::ranges::count(inside, '\r');
                return {trimmed(inside), true};
            }
        }
        // The quote is then part of the cell, as in: "Iris" data.
        at_ = begin;
        if (close == std::string_view::npos ||
            text_.substr(begin, close - begin).find_first_of("\r\n") != std::string_view::npos) {
            record.has_stray_quote = true;
        }
    }
    while (!at_cell_end()) ++at_;
    return {trimmed(text_.substr(begin, at_ - begin))};
}

bool RecordReader::next(Record& record) {
    if (at_ == text_.size()) return false;
    record.line = line_;
    record.begin = at_;
    record.cells.clear();
    record.has_stray_quote = false;
    while (true) {
        skip_spaces();
        record.cells.push_back(read_cell(record));
        if (separator_ == blanks) skip_spaces();
        if (at_line_end()) break;
        if (separator_ != blanks) ++at_;
    }
    if (at_ < text_.size()) at_ += text_.substr(at_, 2) == "\r\n" ? 2 : 1;
    ++line_;
    return true;
}

}  // namespace knn::csv
