#include "io/csv/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "io/csv/sample.hpp"

namespace knn::csv {
namespace {

bool is_number(const Cell& cell) {
    return cell.number().has_value();
}

bool is_text(const Cell& cell) {
    return !cell.is_missing() && !is_number(cell);
}

bool is_whole(const Cell& cell) {
    return !cell.raw.empty() && cell.raw.find_first_not_of("-0123456789") == std::string_view::npos;
}

bool has_number(const Record& record) {
    return std::ranges::any_of(record.cells, is_number);
}

bool is_comment(const Record& record) {
    const Cell& first = record.cells.front();
    return !first.quoted && first.raw.starts_with('#') && !first.is_missing();
}

/// The first records, in the light of what their columns usually hold.
class Top {
public:
    Top(Sample sample, const HeaderRule& rule, const std::string& path)
        : sample_(std::move(sample)), records_(sample_.records), rule_(rule), path_(path) {
        const auto is_typical = [&](const Record& record) {
            return record.cells.size() == sample_.cells && record.is_row();
        };
        const bool any_number = std::ranges::any_of(
            records_, [&](const Record& record) { return is_typical(record) && has_number(record); });
        std::vector<int> numbers(sample_.cells);
        std::vector<int> texts(sample_.cells);
        first_used_ = sample_.cells;
        for (const Record& record : records_) {
            if (!is_typical(record) || (any_number && !has_number(record) && sample_.cells > 1)) continue;
            width_ = std::max(width_, record.filled());
            for (size_t i = 0; i < sample_.cells; ++i) {
                numbers[i] += is_number(record.cells[i]) ? 1 : 0;
                texts[i] += is_text(record.cells[i]) ? 1 : 0;
                if (!record.cells[i].raw.empty()) first_used_ = std::min(first_used_, i);
            }
        }
        for (size_t i = 0; i < width_; ++i) numeric_.push_back(numbers[i] > 0 && numbers[i] >= texts[i]);
    }

    Layout layout(std::string_view text) {
        layout_.separator = sample_.separator;
        if (std::ranges::count(numeric_, true) > 0) {
            place_among_numbers();
        } else {
            place_among_text();
        }
        layout_.width = std::max(width_, names_.size());
        layout_.data_begin = data_ < records_.size() ? records_[data_].begin : text.size();
        if (data_ < records_.size()) {
            layout_.data_line = records_[data_].line;
        } else if (!records_.empty()) {
            RecordReader reader(text, sample_.separator, records_.back().begin, records_.back().line);
            Record last;
            reader.next(last);
            layout_.data_begin = reader.position();
            layout_.data_line = reader.line();
        }
        name_columns();
        warn_of_title();
        warn_of_empty_columns();
        return std::move(layout_);
    }

private:
    [[nodiscard]] bool fits(const Record& record) const {
        return record.filled() <= width_ && width_ <= record.cells.size();
    }

    /// The first cell in a column of numbers that passes the test.
    template <typename Test>
    [[nodiscard]] const Cell* find_cell(const Record& record, const Test& test) const {
        for (size_t i = 0; i < std::min(width_, record.cells.size()); ++i) {
            if (numeric_[i] && test(record.cells[i])) return &record.cells[i];
        }
        return nullptr;
    }

    [[nodiscard]] bool is_data(const Record& record) const {
        const bool is_empty =
            width_ > 1 && find_cell(record, [](const Cell& cell) { return !cell.raw.empty(); }) == nullptr;
        return fits(record) && record.is_row() && find_cell(record, is_text) == nullptr && !is_empty;
    }

    /// A record's cells as headings. numpy puts a # before them.
    [[nodiscard]] std::vector<std::string> names_in(const Record& record) const {
        std::vector<std::string> names;
        for (size_t i = 0; i < record.filled(); ++i) names.push_back(record.cells[i].text());
        if (!is_comment(record)) return names;
        if (names.front() != "#") {
            names.front().erase(0, names.front().find_first_not_of("# "));
        } else if (sample_.separator == blanks) {
            names.erase(names.begin());
        }
        return names;
    }

    [[nodiscard]] bool is_header(const Record& record) const {
        const size_t names = names_in(record).size();
        return find_cell(record, is_number) == nullptr && names >= width_ && names <= sample_.cells;
    }

    void take_header(size_t index) {
        names_ = names_in(records_[index]);
        layout_.headed = true;
        titles_ = index;
        data_ = index + 1;
    }

    /// Two rows of text are headings and units. In a narrow table, the upper one may as well be a title.
    [[nodiscard]] bool is_below_header(size_t index) const {
        if (index == 0 || width_ < 3 || sample_.separator == blanks) return false;
        const Record& above = records_[index - 1];
        return above.line + 1 == records_[index].line && is_header(above) && !is_comment(above);
    }

    void take_header_above(size_t index) {
        take_header(index - 1);
        data_ = index + 1;
        layout_.warnings.push_back(fmt::format(
            "{}: line {} is taken as units below the headings, and skipped.", path_, records_[index].line));
    }

    void start_at(size_t index, bool headed) {
        titles_ = data_ = index;
        if (headed && index < records_.size()) take_header(index);
    }

    /// With no numbers to go by, a first row is headings unless the caller knows better.
    void place_among_text() {
        const auto first = std::ranges::find_if(records_, [&](const Record& record) {
            return record.is_row() && record.filled() >= width_ && fits(record);
        });
        layout_.guessed_header = !rule_.given && rule_.in_doubt && first != records_.end();
        start_at(first - records_.begin(), rule_.given.value_or(rule_.in_doubt.value_or(true)));
    }

    void place_among_numbers() {
        const size_t plain =
            std::ranges::find_if(records_, [&](const Record& record) { return is_data(record); }) -
            records_.begin();
        for (size_t index = plain; index-- > 0;) {
            if (!is_header(records_[index])) continue;
            if (rule_.given.value_or(true) && is_below_header(index)) return take_header_above(index);
            // Under --header no, it is skipped only if it is a comment. Otherwise its text is the error.
            if (rule_.given.value_or(true) || !is_comment(records_[index]))
                return start_at(index, rule_.given.value_or(true));
        }
        size_t first = 0;
        while (first < plain && is_title(records_[first])) ++first;
        if (first > 0 && first == plain && first < records_.size() && takes_short_header(first - 1)) return;
        start_at(first,
                 first < records_.size() && (rule_.given ? *rule_.given : has_numbers_as_headings(first)));
    }

    /// Only text is skipped. A row of numbers that is short, or has a bad cell, is an error.
    [[nodiscard]] bool is_title(const Record& record) const {
        if (!has_number(record) || !record.is_row()) return true;
        if (is_comment(record)) return !fits(record);
        return !fits(record) && numeric_.front() && is_text(record.cells.front());
    }

    /// Decides on text just above the data that has too few or too many cells for headings.
    bool takes_short_header(size_t index) {
        const Record& record = records_[index];
        const Record& below = records_[index + 1];
        if (is_comment(record) || rule_.given == false) return false;
        const size_t names = record.filled();
        // R leaves out the heading of its row names.
        const bool has_row_names = below.cells.front().quoted || !numeric_.front();
        if (names + 1 == width_ && record.cells.size() == names &&
            (rule_.given || (has_row_names && (names > 1 || record.cells.front().quoted)))) {
            take_header(index);
            names_.insert(names_.begin(), "");
            return true;
        }
        const bool may_be_decimal =
            sample_.separator == ',' && width_ == 2 * names && std::ranges::all_of(below.cells, is_whole);
        const bool is_prose =
            names < 2 || has_number(record) || (sample_.separator == blanks && names + 1 != width_);
        if (is_prose && !may_be_decimal) return false;
        throw InputError(fmt::format(
            "{}, line {}: there are {} headings above rows of {} values{}. Give each column a heading, or "
            "pass --header no if the line is a title.",
            path_, record.line, names, width_,
            may_be_decimal
                ? ", as if decimal commas were taken for separators; use semicolons, with a first line sep=;"
                : ""));
    }

    /// Whether a first row with numbers in it is the headings all the same.
    bool has_numbers_as_headings(size_t index) {
        const Record& record = records_[index];
        if (!fits(record)) return false;
        const bool unnamed_index = width_ > first_used_ + 1 && record.cells[first_used_].raw.empty();
        std::vector<Cell> numbers;
        std::ranges::copy_if(record.cells, std::back_inserter(numbers), is_number);
        size_t counted = 0;
        while (counted < numbers.size() && numbers[counted].raw == std::to_string(counted)) ++counted;
        const bool counts =
            counted == numbers.size() && (counted > 1 || (counted == 1 && (width_ == 1 || unnamed_index)));
        if (counts && unnamed_index) return true;

        std::string doubt;
        if (const Cell* text = find_cell(record, is_text)) {
            doubt = fmt::format("has both numbers and text, such as {}", text->shown());
        } else if (counts) {
            doubt = "counts 0, 1, 2..., as the headings that pandas makes up do";
        } else if (unnamed_index) {
            doubt = "has numbers after an empty first cell";
        } else if (is_scale_above_fractions(index, numbers)) {
            doubt = "has rising whole numbers, such as years or wavelengths, above fractions";
        }
        if (doubt.empty()) return false;
        layout_.guessed_header = rule_.in_doubt.has_value();
        if (rule_.in_doubt) return *rule_.in_doubt;
        throw InputError(
            fmt::format("{}, line {}: the first row {}, so it may be headings or data. Say which with "
                        "--header yes or --header no.",
                        path_, record.line, doubt));
    }

    [[nodiscard]] bool is_scale_above_fractions(size_t index, const std::vector<Cell>& numbers) const {
        constexpr size_t least_evidence = 4;
        if (numbers.size() < least_evidence || records_.size() - index <= least_evidence ||
            !std::ranges::all_of(numbers, is_whole))
            return false;
        const auto value = [](const Cell& cell) { return cell.number().value_or(Number{}).value; };
        if (std::ranges::adjacent_find(numbers, std::greater_equal(), value) != numbers.end()) return false;
        return std::ranges::all_of(std::span(records_).subspan(index + 1), [&](const Record& record) {
            return find_cell(record, [](const Cell& cell) { return !is_whole(cell); }) != nullptr;
        });
    }

    void name_columns() {
        names_.resize(layout_.width);
        const auto rows = std::span(records_).subspan(data_);
        bool is_first = true;
        for (size_t i = 0; i < layout_.width; ++i) {
            const auto is_used = [&](const Record& record) {
                return record.is_row() && i < record.cells.size() && !record.cells[i].raw.empty();
            };
            if (names_[i].empty() && layout_.width > 1 && std::ranges::none_of(rows, is_used)) {
                if (!rows.empty()) layout_.empty_cells.push_back(i);
                continue;
            }
            const bool is_unnamed = layout_.headed && (names_[i].empty() || names_[i] == "Unnamed: 0");
            if (std::exchange(is_first, false) && is_unnamed && i + 1 < layout_.width) continue;
            layout_.headings.push_back(
                {names_[i].empty() ? std::to_string(layout_.cells.size()) : names_[i]});
            layout_.cells.push_back(i);
        }
    }

    void warn_of_title() {
        const auto titles = std::span(records_).first(titles_);
        const auto first = std::ranges::find_if_not(titles, is_comment);
        if (first == titles.end()) return;
        layout_.warnings.push_back(fmt::format(
            "{}: {} taken as a title, and skipped.", path_,
            first + 1 == titles.end() ? fmt::format("line {} is", first->line)
                                      : fmt::format("lines {} to {} are", first->line, titles.back().line)));
    }

    /// Without headings, a column that has lost its values looks like a separator too many.
    void warn_of_empty_columns() {
        if (layout_.headed || data_ == records_.size() || layout_.cells.size() == sample_.cells) return;
        layout_.warnings.push_back(
            fmt::format("{}: only {} of the {} cells in a row hold values. The empty ones are left out.",
                        path_, layout_.cells.size(), sample_.cells));
    }

    const Sample sample_;
    const std::vector<Record>& records_;
    const HeaderRule& rule_;
    const std::string& path_;
    size_t width_ = 0;
    size_t first_used_ = 0;      ///< a table in a spreadsheet need not start in its first column
    std::vector<bool> numeric_;  ///< for each column, whether most of it is numbers

    size_t titles_ = 0;  ///< how many records
    size_t data_ = 0;    ///< the first record of data
    std::vector<std::string> names_;
    Layout layout_;
};

}  // namespace

Layout find_layout(std::string_view text, const HeaderRule& rule, const std::string& path) {
    return Top(take_sample(text), rule, path).layout(text);
}

}  // namespace knn::csv
