#include "storage/input/csv/records.hpp"

#include <iconv.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <utility>

#include "core/units.hpp"

namespace knn::csv {
namespace {

/// Room for the widest table, with names beside it and all of float64's digits.
constexpr size_t max_cells = max_columns + 1024;
constexpr size_t max_record_bytes = 32 * mebibyte;
/// How far a closing quote is sought beyond the line of the opening one.
constexpr size_t max_quoted_bytes = 256 * kibibyte;

/// Removes from `bytes` what it converts, which is all up to the first fault.
std::string convert(std::string_view& bytes, const char* from, const char* to) {
    thread_local std::map<std::pair<const char*, const char*>, std::shared_ptr<void>> converters;
    std::shared_ptr<void>& converter = converters[{from, to}];  // opening one costs more than a label
    if (!converter) converter.reset(iconv_open(to, from), iconv_close);
    if (reinterpret_cast<intptr_t>(converter.get()) == -1)
        throw Error(fmt::format("iconv cannot convert {} to {}. Install glibc's gconv modules.", from, to));
    std::string text(2 * bytes.size(), '\0');
    char* in = const_cast<char*>(bytes.data());
    char* out = text.data();
    size_t left = bytes.size();
    size_t room = text.size();
    iconv(converter.get(), &in, &left, &out, &room);
    bytes = {in, left};
    text.resize(text.size() - room);
    return text;
}

int64_t count_line_ends(std::string_view text) {
    const char end = text.find('\n') == text.npos ? '\r' : '\n';
    return std::ranges::count(text.substr(std::min(text.find(end), text.size())), end);
}

std::string_view unpadded(std::string_view text) {
    // A no-break space, the byte-order mark of a file that was appended, and DOS's end of file count too.
    constexpr std::array<std::string_view, 5> pads{" ", "\t", "\xC2\xA0", "\xEF\xBB\xBF", "\x1a"};
    const auto is_plain = [](uint8_t byte) { return byte > ' ' && byte < 0x80; };
    for (size_t before = 0;
         before != text.size() && !text.empty() && !(is_plain(text[0]) && is_plain(text.back()));) {
        before = text.size();
        for (const std::string_view pad : pads) {
            if (text.starts_with(pad)) text.remove_prefix(pad.size());
            if (text.ends_with(pad)) text.remove_suffix(pad.size());
        }
    }
    return text;
}

/// Splits the record at the start of `text`, and returns its length.
size_t split(std::string_view text, char separator, std::vector<Cell>& cells) {
    const auto after_spaces = [&](size_t at) {
        while (at < text.size() && (text[at] == ' ' || (text[at] == '\t' && separator != '\t'))) ++at;
        return at;
    };
    const auto ends_line = [&](size_t at) {
        return at == text.size() || text[at] == '\n' || text[at] == '\r';
    };
    const auto ends_cell = [&](size_t at) {
        return ends_line(at) || text[at] == separator || (separator == blanks && text[at] == '\t');
    };
    // Among words, and in a comment, a quote is too often an ordinary character.
    const size_t reach = separator == blanks || text.starts_with('#') ? 0 : max_quoted_bytes;
    cells.clear();
    for (size_t at = after_spaces(0);; at = after_spaces(at + 1)) {
        const size_t begin = at;
        while (!ends_cell(at)) ++at;
        cells.push_back({unpadded(text.substr(begin, at - begin))});
        size_t close = at > begin && text[begin] == '"' ? text.find('"', begin + 1) : text.npos;
        while (close != text.npos && text.substr(close, 2) == "\"\"") close = text.find('"', close + 2);
        if (close != text.npos) {
            const std::string_view inside = text.substr(begin + 1, close - begin - 1);
            const size_t end = separator == blanks ? close + 1 : after_spaces(close + 1);
            if (ends_cell(end) && (inside.size() < reach || count_line_ends(inside) == 0))
                std::tie(cells.back(), at) = std::pair(Cell{unpadded(inside), true}, end);
        }
        if (separator == blanks && ends_line(after_spaces(at))) return after_spaces(at);
        if (ends_line(at) || cells.size() > max_cells) return at;
    }
}

/// With the sign, the decimal mark and the exponent as C++ spells them.
std::string respelled(std::string_view raw) {
    constexpr std::string_view minus = "\xE2\x88\x92";
    if (raw == "True" || raw == "TRUE" || raw == "true") return "1";
    if (raw == "False" || raw == "FALSE" || raw == "false") return "0";
    std::string text(raw);
    if (text.starts_with(minus)) text.replace(0, minus.size(), 1, '-');
    if (text.starts_with('+') && !text.starts_with("+-")) text.erase(0, 1);
    for (size_t i = 0; i + 1 < text.size(); ++i) {
        if (text[i] == ',' && text[i + 1] >= '0' && text[i + 1] <= '9') text[i] = '.';
        if ((text[i] == 'D' || text[i] == 'd') && (text[i + 1] == '+' || text[i + 1] == '-')) text[i] = 'e';
    }
    return text;
}

std::optional<double> parsed(std::string_view text) {
    double value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
    if (error == std::errc{}) return value;
    // Out of range. A short number with a negative exponent is too small, and rounds to zero.
    return text.size() < 64 && text.find('-', 1) != text.npos ? 0 : HUGE_VAL;
}

}  // namespace

std::string printable(std::string_view text, size_t most_bytes) {
    const uint8_t highest = is_utf8(text) ? 0xff : 0x7e;
    std::string shown;
    for (const uint8_t byte : text) {
        if (shown.size() >= most_bytes && (byte > highest || (byte & 0xc0U) != 0x80)) return shown + "...";
        shown += byte < ' ' ? " " : byte > highest ? fmt::format("\\x{:x}", byte) : std::string(1, byte);
    }
    return shown;
}

std::string Cell::text() const {
    std::string plain;
    for (size_t i = 0; i < raw.size(); i += quoted && raw[i] == '"' ? 2 : 1) plain += raw[i];
    return plain;
}

std::optional<double> Cell::number() const {
    const std::optional<double> value = parsed(raw);
    return value || raw.size() > 400 ? value : parsed(respelled(raw));  // a whole line is not worth copying
}

bool Cell::is_whole() const {
    const size_t digits = raw.find_first_not_of("+-\xE2\x88\x92");
    return digits != raw.npos && raw.find_first_not_of("0123456789", digits) == raw.npos;
}

bool Cell::is_missing(bool among_words) const {
    const auto is_in = [&](std::initializer_list<std::string_view> words) {
        return std::ranges::count(words, raw) > 0;
    };
    // A spreadsheet's errors, such as #DIV/0! and #NAME?.
    if (raw.starts_with('#') && raw.size() <= 7 && (raw.ends_with('!') || raw.ends_with('?'))) return true;
    return is_in({"", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "NaN", "nan", "\\N"}) ||
           (!among_words && is_in({"None", "none", "na", "-", "?", "."}));
}

size_t Record::filled() const {
    size_t count = cells.size();
    while (count > 0 && cells[count - 1].raw.empty()) --count;
    return count;
}

bool Record::has_number() const {
    return std::ranges::any_of(cells, [](const Cell& cell) { return cell.number().has_value(); });
}

void RecordReader::read_more() {
    std::string piece(std::min<size_t>(rest_.size() / 2 + 2 * max_quoted_bytes, unread_.size()), '\0');
    bytes_.read(unread_.begin, std::ssize(piece), reinterpret_cast<std::byte*>(piece.data()));
    unread_.begin += std::ssize(piece);
    if (form_.encoding != Encoding::utf8) {
        std::string_view left = piece;
        piece = convert(left, form_.encoding == Encoding::utf16_big ? "UTF-16BE" : "UTF-16LE", "UTF-8");
        unread_.begin -= std::ssize(left);  // a character that was cut in two is read again
    }
    if (piece.empty() || piece.find('\0') != piece.npos) {
        throw InputError(
            fmt::format("{} is damaged, or is neither UTF-8 nor UTF-16 with a byte-order mark. {}",
                        bytes_.path, save_as_utf8));
    }
    buffer_ = std::make_shared<const std::string>(std::move(piece.insert(0, rest_)));
    rest_ = *buffer_;
}

bool RecordReader::next(Record& record) {
    size_t end = 0;
    for (;; read_more()) {
        record.text = rest_.substr(0, split(rest_, form_.separator, record.cells));
        end = std::min(rest_.find_first_not_of("\r\n", record.text.size()), rest_.size());
        if (record.cells.size() > max_cells || end > max_record_bytes) {
            bytes_.refuse(
                line_,
                "the limit for a line is {} columns and {} MiB. Write one point a line, or save the "
                "table as .npy or HDF5.",
                max_columns, max_record_bytes / mebibyte);
        }
        if (unread_.empty() || end + max_quoted_bytes < rest_.size()) break;
    }
    std::string_view whole = rest_.substr(0, end);
    record.line = std::exchange(line_, line_ + count_line_ends(whole));
    record.precedes_blank_line = count_line_ends(whole.substr(record.text.size())) > 1;
    record.buffer = buffer_;
    record.offset = offset_;
    offset_ += form_.encoding == Encoding::utf8 ? end : convert(whole, "UTF-8", "UTF-16LE").size();
    rest_.remove_prefix(end);
    return end > 0;
}

void check_quotes(const Bytes& bytes, const Record& record, char separator) {
    if (count_line_ends(record.text) == 0) return;
    const bool has_number = record.has_number();
    Record line;
    for (size_t at = 0, end = 0, rows = 0; at < record.text.size(); at = end + 1) {
        end = std::min(record.text.find_first_of("\r\n", at), record.text.size());
        split(record.text.substr(at, end - at), separator, line.cells);
        if (line.cells.size() < record.cells.size() || (has_number && !line.has_number()) || ++rows < 2)
            continue;
        bytes.refuse(record.line,
                     "a quote opens a cell that runs over lines which look like rows. Remove the "
                     "quote if it is stray, or else the cell's line breaks.");
    }
}

}  // namespace knn::csv
