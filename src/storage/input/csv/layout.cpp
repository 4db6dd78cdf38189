// The part of table.hpp that judges the first records, in the light of what their columns mostly hold.

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "storage/input/csv/table.hpp"

namespace knn::csv {
namespace {

using Numbers = std::vector<double>;

/// The step between evenly spaced values, and otherwise 0.
double step_of(const Numbers& values) {
    const double step = values.size() > 1 ? values[1] - values[0] : 0;
    const auto differs = [&](double a, double b) { return !(std::fabs((b - a) / step - 1) < 1e-6); };
    return std::ranges::adjacent_find(values, differs) == values.end() ? step : 0;
}

size_t count_whole(const Numbers& values) {
    return std::ranges::count_if(values, [](double value) { return value == std::trunc(value); });
}

class Top {
public:
    Top(const Bytes& bytes, const Request& request, Table& table)
        : bytes_(bytes), request_(request), table_(table), records_(take_sample(bytes, table)) {
        for (const Record& row : records_) {
            check_quotes(bytes, row, table.blocks.separator);
            if (row.cells.size() == cells_ && row.filled() > 0 && !row.text.starts_with("# "))
                rows_.push_back(&row);
        }

        if (cells_ > 1 && std::ranges::any_of(rows_, &Record::has_number))
            std::erase_if(rows_, std::not_fn(&Record::has_number));
        table.width = 1;
        for (const Record* row : rows_) table.width = std::max(table.width, row->filled());
        for (size_t i = 0; i < table.width; ++i) {
            if (column(i, 0).size() >= std::max<size_t>(count_texts(i), 1)) numeric_.push_back(i);
        }
        table.starts_with_number = !numeric_.empty() && numeric_[0] == 0;
        table.numeric_cells = numeric_;
    }

    /// word2vec and fastText start with the numbers of words and of values.
    bool takes_count_line() {
        const std::string_view text = records_[0].text.substr(0, records_[0].text.find_last_not_of(' ') + 1);
        const Cell words{text.substr(0, std::min<size_t>(text.find(' '), 15))};
        if (!words.is_whole() || text != fmt::format("{} {}", words.raw, table_.width - 1) ||
            (cells_ < 3 && table_.starts_with_number))
            return false;
        table_.declared_rows = static_cast<int64_t>(words.number().value_or(0));
        data_ = 1;
        return true;
    }

    /// Where the file says what its columns are called, nothing is guessed.
    bool takes_preamble() {
        const Preamble& preamble = table_.preamble;
        if (preamble.is_ecsv && !records_[0].is_blank()) {
            names_ = names_in(0);
            table_.heading = records_[0];
            data_ = 1;
            return true;
        }
        if (preamble.names.empty()) return false;
        names_ = preamble.names;
        names_.resize(std::max(names_.size(), table_.width));
        for (size_t i = 0, listed = 0; i < names_.size(); ++i) {
            if (!names_[i].empty()) listed = i;
            if (i > listed) names_[i] = fmt::format("{}_{}", names_[listed], i - listed);
        }
        table_.heading = Record{.cells = {Cell{}}};
        return true;
    }

    void find_data() {
        const auto is_row = [&](const Record& record) {
            if (table_.is_comment(record) || record.filled() == 0) return false;
            if (numeric_.empty()) return record.filled() >= table_.width;
            return 2 * row(record).size() > numeric_.size() &&
                   (table_.fits(record) || !record.cells[0].is_text());
        };
        const size_t first_row =
            std::find_if(records_.begin(), records_.end() - 1, is_row) - records_.begin();
        for (size_t i = 0; i < first_row && request_.header != false; ++i) {
            if (table_.is_comment(records_[i]) || !is_heading(i)) continue;
            // Where spaces separate, or nothing does, a title can have as many cells as headings do.
            const bool is_prose = table_.blocks.separator == blanks || cells_ == 1;
            if (!is_prose || !records_[i].precedes_blank_line || !is_heading(i + 1)) return take_heading(i);
        }
        while (data_ < first_row && (table_.is_comment(records_[data_]) || is_title(data_))) ++data_;
        if (request_.header == false || !table_.fits(records_[data_]) || records_[data_].is_blank()) return;
        const std::string doubt = doubt_about(data_);
        // numpy puts a # before the headings. But any comment fits a table of one column.
        if (data_ > 0 && table_.is_comment(records_[data_ - 1]) && is_heading(data_ - 1) &&
            (doubt.empty() || cells_ > 1 || has_asked_name(data_ - 1)))
            return take_heading(data_ - 1);
        if (request_.header || (!doubt.empty() && settle(doubt))) take_heading(data_);
    }

    void choose() {
        table_.first = records_[data_];
        table_.width = std::max(table_.width, names_.size());
        names_.resize(table_.width);
        std::vector<size_t>& cells = table_.blocks.cells;
        for (size_t i = table_.width > 1 && is_unnamed(0) ? 1 : 0; i < table_.width; ++i) {
            table_.headings.push_back({names_[i].empty() ? std::to_string(cells.size()) : names_[i]});
            cells.push_back(i);
        }
        table_.all_names = names_of(table_.headings);
        for (const ColumnChoice& choice : request_.choices) narrow(choice);
        if (!request_.takes_any_column) check_unmasked();
        if (!request_.choices.empty() || cells.size() == 1) return;
        if (table_.declared_rows && !request_.use) return narrow({RowRange{1, std::ssize(cells)}});
        for (size_t i = 0; i < cells.size(); ++i) {
            if (!may_be_index(cells[i], i == 0)) continue;
            table_.has_id_column = true;
            if (request_.takes_any_column) return;
            throw InputError(fmt::format(
                "The column {} of {} looks like an id or an index. Name the columns that are meant, {}as "
                "PATH:NAME,NAME, among: {}.",
                table_.headings[i].name, bytes_.path, request_.use ? "" : "with --columns or ",
                list_names(names_of(table_.headings))));
        }
    }

private:
    [[nodiscard]] Numbers row(const Record& record) const {
        Numbers values;
        for (const size_t i : numeric_) {
            if (const auto value = i < record.cells.size() ? record.cells[i].number() : std::nullopt)
                values.push_back(*value);
        }
        return values;
    }

    [[nodiscard]] Numbers column(size_t cell, int64_t from_line) const {
        Numbers values;
        for (const Record* row : rows_) {
            if (const auto value = row->cells[cell].number(); value && row->line >= from_line)
                values.push_back(*value);
        }
        return values;
    }

    [[nodiscard]] size_t count_texts(size_t cell) const {
        return std::ranges::count_if(
            rows_, [&](const Record* row) { return !row->starts_with_hash() && row->cells[cell].is_text(); });
    }

    /// Counts where the rows have numbers.
    [[nodiscard]] size_t count_texts(const Record& record) const {
        return std::ranges::count_if(
            numeric_, [&](size_t i) { return i < record.cells.size() && record.cells[i].is_text(); });
    }

    [[nodiscard]] std::vector<std::string> names_in(size_t index) const {
        const Record& record = records_[index];
        std::vector<std::string> names;
        for (size_t i = 0; i < record.filled(); ++i)
            names.push_back(printable(record.cells[i].text(), SIZE_MAX));
        if (record.starts_with_hash()) {
            if (names[0] != "#") names[0].erase(0, names[0].find_first_not_of("# "));
            if (names[0] == "#" && names.size() > table_.width) names.erase(names.begin());
        } else if (record.cells.size() + 1 == cells_ && !names.empty() && !record.precedes_blank_line) {
            // R leaves out the heading of its row names.
            const bool has_row_names = records_[index + 1].cells[0].quoted || !table_.starts_with_number;
            if (request_.header || (has_row_names && (names.size() > 1 || record.cells[0].quoted)))
                names.insert(names.begin(), "");
        }
        return names;
    }

    [[nodiscard]] bool has_asked_name(size_t index) const {
        if (request_.choices.empty() || request_.choices[0].names.empty()) return false;
        const std::string asked = loose_name(request_.choices[0].names[0]);
        return !Cell{asked}.is_whole() && std::ranges::count(names_in(index), asked, loose_name) > 0;
    }

    /// Has a name for each column, and text but no number where the rows have numbers.
    [[nodiscard]] bool is_heading(size_t index) const {
        const std::vector<std::string> names = names_in(index);
        if (names.size() < table_.width || names.size() > cells_ || !row(records_[index]).empty())
            return false;
        return count_texts(records_[index]) > 0 ||
               (names[0].empty() && numeric_.size() == size_t{table_.starts_with_number});
    }

    /// Above a table without headings, where it must be told from a damaged row and from too few headings.
    [[nodiscard]] bool is_title(size_t index) const {
        const Record& record = records_[index];
        if (record.filled() == 0) return index > 0 && cells_ > 1;
        if (table_.fits(record) && record.filled() == table_.width) return false;
        const Cell start{record.cells[0].raw.substr(0, record.cells[0].raw.find_first_of(" \t;|,"))};
        const bool is_apart = record.precedes_blank_line || records_[index + 1].filled() == 0;
        if (!start.is_text() || (record.has_number() && !table_.starts_with_number)) return false;
        return is_apart || (request_.header == false && !table_.fits(record)) ||
               (record.filled() == 1 && table_.width > 2 && table_.starts_with_number);
    }

    void take_heading(size_t index) {
        names_ = names_in(index);
        table_.heading = records_[index];
        for (data_ = index + 1;
             count_texts(records_[data_]) > 1 && row(records_[data_]).empty() && table_.fits(records_[data_]);
             ++data_) {
            if (!request_.header && !table_.is_comment(records_[data_])) {
                bytes_.refuse(records_[data_].line,
                              "this text may be units or more headings, or a row that lacks its "
                              "numbers. Pass --header yes to skip it, or repair the row.");
            }
            if (has_asked_name(data_)) names_ = names_in(data_);
        }
        // --header yes vouches for the row below headings of text, but only for the first of two rows of
        // numbers.
        if ((!request_.header || !row(records_[index]).empty()) && !numeric_.empty() &&
            table_.fits(records_[data_]))
            table_.doubt = doubt_about(data_);
    }

    /// Why a record that fits the table may be headings all the same. Empty if nothing suggests so.
    [[nodiscard]] std::string doubt_about(size_t index) const {
        const Record& record = records_[index];
        const Numbers values = row(record);
        if (values.empty()) return numeric_.empty() ? "is text" : "";
        if (!table_.heading && values[0] == 0 && counts_from_zero(record))
            return "counts 0, 1, 2..., as pandas' own headings do";
        if (record.cells[0].raw.empty() && !rows_.back()->cells[0].raw.empty())
            return "has numbers after an empty first cell";
        size_t fractional = 0;
        size_t distant = 0;
        for (const size_t i : numeric_) {
            if (record.cells[i].is_text() && count_texts(i) == 1) return "has both numbers and text";
            const Numbers others = column(i, record.line + 2);  // the next row may be headings too
            if (others.size() < 3) continue;
            const auto [low, high] = std::ranges::minmax(others);
            const double own = record.cells[i].number().value_or(low);
            distant += std::max(own - high, low - own) > high - low ? 1 : 0;
            fractional += count_whole(others) == 0 && record.cells[i].is_whole() ? 1 : 0;
        }
        if (values == Numbers(values.size(), values[0])) return "";
        if (fractional > 1 && count_whole(values) == values.size())
            return "has whole numbers above fractions";
        const auto is_even = [&](const Record* other) { return step_of(row(*other)) != 0; };
        const double step = step_of(values);
        const bool is_scale =
            (distant == values.size() && (step == 1 || (distant > 2 && std::ranges::is_sorted(values)))) ||
            (step != 0 && values.size() > (step == 1 ? 2U : 3U) && rows_.size() > 4 &&
             std::ranges::count_if(rows_, is_even) == 1);
        return is_scale ? "is a scale, such as of years or wavelengths, unlike the other rows" : "";
    }

    [[nodiscard]] bool counts_from_zero(const Record& record) const {
        size_t next = 0;
        const auto counts = [&](const Cell& cell) {
            return !cell.number() || cell.raw == std::to_string(next++);
        };
        return std::ranges::all_of(record.cells, counts) &&
               (next > 1 || table_.width == 1 || record.cells[0].raw.empty());
    }

    /// Whether a doubtful first row is headings. Among labels it is, unless one of its cells comes again.
    [[nodiscard]] bool settle(const std::string& doubt) const {
        const Record& first = records_[data_];
        if (has_asked_name(data_) || (first.cells[0].raw.empty() && counts_from_zero(first))) return true;
        if (!request_.use) {
            if (numeric_.empty()) return true;  // of a table without rows, or else refused further on
            bytes_.refuse(first.line,
                          "the first row {}, so it may be headings or data. Say which with --header yes or "
                          "--header no.",
                          doubt);
        }
        RecordReader reader(bytes_, table_.blocks, {records_[data_ + 1].offset, bytes_.size},
                            records_[data_ + 1].line);
        for (Record record; reader.next(record);) {
            for (size_t i = 0; i < std::min(first.filled(), record.filled()); ++i) {
                if (record.cells[i].raw == first.cells[i].raw) return false;
            }
        }
        return true;
    }

    [[nodiscard]] bool is_unnamed(size_t cell) const {
        return table_.heading && (names_[cell].empty() || names_[cell].starts_with("Unnamed: 0"));
    }

    [[nodiscard]] bool may_be_index(size_t cell, bool is_first) const {
        const Numbers values = cell < cells_ ? column(cell, table_.first.line) : Numbers{};
        if (values.empty() || count_whole(values) < values.size()) return false;
        const std::string name = loose_name(names_[cell]);
        if (is_unnamed(cell) || name == "id" || names_[cell].ends_with("_id")) return true;
        if (std::set(values.begin(), values.end()).size() < values.size()) return false;
        if (name.ends_with("id") || name.ends_with("index") || name == "idx" || name == "#") return true;
        if (step_of(values) == 1 && values.size() >= (is_first ? 4U : 8U)) return true;
        if (!is_first || values.size() < 8) return false;
        return std::ranges::is_sorted(values) || count_whole(row(*rows_.back())) < numeric_.size();
    }

    /// Under serialize_method='data_mask', astropy writes a masked value as it is, and a column of flags
    /// beside it.
    void check_unmasked() const {
        for (size_t i = 0; table_.preamble.is_ecsv && i < table_.headings.size(); ++i) {
            const std::string& name = table_.headings[i].name;
            if (std::ranges::count(names_, name + ".mask") == 0) continue;
            throw InputError(
                fmt::format("The column {} of {} has a separate mask. Write the table again with "
                            "serialize_method='null_value', or as FITS.",
                            name, bytes_.path));
        }
    }

    void narrow(const ColumnChoice& choice) {
        const bool is_ascii = std::ranges::all_of(choice.text(), [](uint8_t byte) { return byte < 0x80; });
        if (!is_ascii && table_.heading && !is_utf8(table_.heading->text))
            bytes_.refuse(table_.heading->line, "the headings are not UTF-8. {}", save_as_utf8);
        const std::vector<Heading> headings = std::exchange(table_.headings, {});
        const std::vector<size_t> cells = std::exchange(table_.blocks.cells, {});
        for (const Pick& pick : choose_columns(headings, choice, bytes_.path)) {
            table_.headings.push_back(headings[pick.heading]);
            table_.blocks.cells.push_back(cells[pick.heading]);
        }
    }

    const Bytes& bytes_;
    const Request& request_;
    Table& table_;
    const std::vector<Record> records_;
    const size_t cells_ = table_.width;  ///< of a typical record, with the empty ones at its end
    std::vector<const Record*> rows_;    ///< the typical records, from which the columns are judged
    std::vector<size_t> numeric_;        ///< the columns that mostly hold numbers
    size_t data_ = 0;                    ///< the first record of data
    std::vector<std::string> names_;
};

}  // namespace

bool Table::is_comment(const Record& record) const {
    const std::string_view start = record.cells[0].raw;
    if (!record.starts_with_hash() || declared_rows || record.cells[0].is_missing()) return false;
    const bool is_spaced = start == "#" || start.starts_with("# ");
    if (!fits(record) || (starts_with_number && (is_spaced || Cell{start.substr(1)}.number()))) return true;
    const Cell& last = record.cells[width - 1];
    return !record.has_number() && (is_spaced || (last.is_text() && !last.raw.starts_with('#')));
}

void find_layout(const Bytes& bytes, const Request& request, Table& table) {
    Top top(bytes, request, table);
    if (!top.takes_preamble() && !top.takes_count_line()) top.find_data();
    top.choose();
}

}  // namespace knn::csv
