// The part of table.hpp that finds the separator: the one that yields the most numbers.

#include <algorithm>
#include <map>

#include "core/units.hpp"
#include "storage/input/csv/table.hpp"

namespace knn::csv {
namespace {

constexpr size_t most_held = 32 * mebibyte;

/// One for the record, and one for each character of its numbers. 0 if the separator is implausible.
size_t score_of(const Record& record, char separator) {
    if (record.text.starts_with("# ") || (record.cells.size() == 1) != (separator == no_separator)) return 0;
    size_t score = 1;
    size_t evident = 0;
    for (const Cell& cell : record.cells) {
        const bool is_number = cell.number().has_value();
        evident += is_number || cell.quoted ? 1 : 0;
        score += is_number ? cell.raw.size() : cell.quoted ? 1 : 0;
        const bool is_suspect = separator == no_separator || (separator == blanks && !is_number);
        if (is_suspect && !cell.quoted && cell.raw.find_first_of("\t;|,") != cell.raw.npos) return 0;
    }
    return separator == blanks && evident < 2 ? 0 : score;  // text has spaces and numbers too: "class 1"
}

}  // namespace

std::vector<Record> take_sample(const Bytes& bytes, Table& table) {
    std::string mark(std::min<int64_t>(bytes.size, 3), '\0');
    bytes.read(0, std::ssize(mark), reinterpret_cast<std::byte*>(mark.data()));
    Blocks form{.separator = no_separator};
    if (mark.starts_with("\xFF\xFE")) form.encoding = Encoding::utf16_little;
    if (mark.starts_with("\xFE\xFF")) form.encoding = Encoding::utf16_big;
    const RowRange text{form.encoding != Encoding::utf8 ? 2 : mark == "\xEF\xBB\xBF" ? 3 : 0, bytes.size};
    Record record;
    RecordReader(bytes, form, text).next(record);
    const bool is_declared = record.text.size() == 5 && record.text.starts_with("sep=");

    table.preamble = read_preamble(bytes, form, text);
    const char declared = is_declared ? record.text[4] : table.preamble.separator;

    std::vector<Record> best;
    size_t best_score = 0;
    for (const char separator : declared != 0 ? std::string(1, declared) : "\n\t;|, ") {
        // Beside a separator that no number contains, a space within a cell groups thousands.
        const bool is_plain = table.blocks.separator != ',' && table.blocks.separator != no_separator;
        if (separator == blanks && is_plain && best_score > best.size()) break;
        form.separator = separator;
        RecordReader reader(bytes, form, text);
        std::vector<Record> records;
        std::map<size_t, size_t> scores{{1, 0}};  // by the number of cells
        // A few long records tell as much as many short ones, and comments tell little.
        for (size_t rows = 0, held = 0; reader.next(record) && rows < (held < most_held ? 200 : 3);) {
            held += sizeof record + record.text.size() + record.cells.size() * sizeof(Cell);
            rows += (record.is_blank() || record.starts_with_hash()) && held < most_held ? 0 : 1;
            if (record.is_blank() || (is_declared && record.line == 1)) continue;
            if (table.preamble.separator != 0 && records.empty() && record.starts_with_hash()) continue;
            scores[record.cells.size()] +=
                score_of(record, separator) + (declared != 0 && !record.starts_with_hash() ? 1 : 0);
            records.push_back(std::move(record));
        }
        records.push_back({.line = record.line, .offset = record.offset, .cells = {Cell{}}});
        const auto [cells, score] =
            *std::ranges::max_element(scores, {}, [](auto pair) { return pair.second; });
        if (!best.empty() && score <= best_score) continue;
        std::tie(table.blocks, table.width, best_score) = std::tuple(form, cells, score);
        best = std::move(records);
    }
    return best;
}

}  // namespace knn::csv
