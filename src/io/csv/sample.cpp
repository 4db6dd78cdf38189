#include "io/csv/sample.hpp"

#include <algorithm>
#include <map>

namespace knn::csv {
namespace {

constexpr size_t sample_records = 200;
/// A few long records tell as much as many short ones.
constexpr size_t sample_cells = 200'000;
constexpr size_t least_records = 12;
constexpr std::string_view separators = "\t;|,";

struct Trial {
    Sample sample;
    size_t score = 0;
};

/// One for the record, and one for each character of its numbers. 0 if the separator is implausible.
size_t score_of(const Record& record, char separator) {
    size_t numbers = 0;
    size_t characters = 0;
    for (const Cell& cell : record.cells) {
        if (!cell.number()) continue;
        ++numbers;
        characters += cell.raw.size();
    }
    if (separator == no_separator) {
        const Cell& cell = record.cells.front();
        if (!cell.quoted && cell.raw.find_first_of(separators) != std::string_view::npos) return 0;
    } else if (record.cells.size() == 1) {
        return 0;
    } else if (separator == blanks && numbers < record.cells.size()) {
        // Text has spaces and numbers in it too: "class 1", or "room 12 b,5".
        const auto is_split_elsewhere = [](const Cell& cell) {
            return !cell.quoted && !cell.number() &&
                   cell.raw.find_first_of(separators) != std::string_view::npos;
        };
        if (numbers < 2 || std::ranges::any_of(record.cells, is_split_elsewhere)) return 0;
    }
    return 1 + characters;
}

Trial try_separator(RecordReader reader, char separator) {
    Trial trial{{separator}};
    std::map<size_t, size_t> scores;  // by the number of cells
    size_t cells = 0;
    std::vector<Record>& records = trial.sample.records;
    for (Record record;
         records.size() < (cells < sample_cells ? sample_records : least_records) && reader.next(record);) {
        if (record.is_blank()) continue;
        cells += record.cells.size();
        scores[record.cells.size()] += score_of(record, separator);
        records.push_back(record);
    }
    for (const auto& [count, score] : scores) {
        if (score == 0 || score < trial.score) continue;
        trial.score = score;
        trial.sample.cells = count;
    }
    return trial;
}

}  // namespace

Sample take_sample(std::string_view text) {
    if (text.size() > 5 && text.starts_with("sep=") && (text[5] == '\r' || text[5] == '\n') &&
        text[4] != '"') {
        const size_t rest = text.substr(5, 2) == "\r\n" ? 7 : 6;
        return try_separator({text, text[4], rest, 2}, text[4]).sample;
    }
    Trial best;
    const auto consider = [&](char separator) {
        Trial trial = try_separator({text, separator}, separator);
        if (trial.score > best.score) best = std::move(trial);
    };
    for (const char separator : separators) consider(separator);
    // Beside a separator that no number contains, a space within a cell groups thousands.
    const bool spaces_may_separate =
        best.sample.separator == ',' || 2 * best.score <= best.sample.records.size() + 2;
    consider(no_separator);
    if (spaces_may_separate || best.sample.separator == no_separator) consider(blanks);
    return best.score > 0 ? std::move(best.sample) : try_separator({text, no_separator}, no_separator).sample;
}

}  // namespace knn::csv
