#include "storage/input/numbering.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "storage/file/natural_order.hpp"

namespace knn {
namespace {

constexpr std::string_view decimal_digits = "0123456789";

/// A run of digits in a path.
struct PathNumber {
    std::string_view before;
    std::string_view digits;
    std::string_view after;

    /// The path with another number here.
    [[nodiscard]] std::string with(int64_t value) const {
        return fmt::format("{}{:0{}}{}", before, value, digits.starts_with('0') ? digits.size() : 1, after);
    }
};

/// Paths that are the same up to a number, and after it but for their digits.
struct Series {
    std::map<int64_t, PathNumber> members;
    int64_t declared_files = 0;
    bool is_listed = false;
};

/// The series that differ only in their folder, or in numbers that come earlier.
struct Kin {
    std::map<std::pair<std::string_view, int64_t>, Series> series;
    std::set<int64_t> values;
    bool has_repeats = false;  ///< else one numbering runs through them all
};

/// Empty unless the text starts with a number that is short enough to count files.
std::optional<int64_t> leading_number(std::string_view text) {
    uint64_t value = 0;
    const bool fits = std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc{};
    return fits && value < uint64_t{1} << 60U ? std::optional<int64_t>(value) : std::nullopt;
}

/// 12 for "-of-00012.h5", and 0 for what does not start so.
int64_t declared_by(std::string_view after) {
    const auto skip_separator = [&] {
        const bool is_there = after.find_first_of("-_.") == 0;
        after.remove_prefix(is_there ? 1 : 0);
        return is_there;
    };
    const bool is_set_off = skip_separator();
    if (!after.starts_with("of")) return 0;
    after.remove_prefix(2);
    skip_separator();
    // Random names, as of temporary folders, now and then hold something like "0of5".
    const std::string_view rest =
        after.substr(std::min(after.find_first_not_of(decimal_digits), after.size()));
    const bool is_within_word = !rest.empty() && std::isalpha(static_cast<unsigned char>(rest.front())) != 0;
    if (!is_set_off && (is_within_word || rest.find('/') != std::string_view::npos)) return 0;
    return leading_number(after).value_or(0);
}

/// Without the digits of an extension such as .h5.
std::vector<PathNumber> numbers_in(std::string_view path) {
    const size_t dot = path.find_last_of("./");
    const bool has_extension = dot < path.size() - 1 && path[dot] == '.' &&
                               std::isalpha(static_cast<unsigned char>(path[dot + 1])) != 0;
    std::vector<PathNumber> numbers;
    for (size_t at = 0;
         (at = path.find_first_of(decimal_digits, at)) < (has_extension ? dot : path.size());) {
        const size_t end = std::min(path.find_first_not_of(decimal_digits, at), path.size());
        if (leading_number(path.substr(at)))
            numbers.push_back({path.substr(0, at), path.substr(at, end - at), path.substr(end)});
        at = end;
    }
    return numbers;
}

/// The step of an evident numbering: 1 for 0, 1, 2, 4 and 500 for 0, 500, 1500. It is 0 for years, dates and
/// job numbers, which start high, and for numbers that are too scattered.
int64_t evident_step(const std::vector<int64_t>& values) {
    std::map<int64_t, int64_t> counts;  // of each difference
    for (size_t i = 1; i < values.size(); ++i) ++counts[values[i] - values[i - 1]];
    auto [step, regular] = std::pair<int64_t, int64_t>(
        *std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; }));
    if (regular == 1 && (values.size() == 2 || values.front() != 0))
        std::tie(step, regular) = std::pair(1, counts[1]);
    if (values.front() >= 1000 && values.front() > step) return 0;
    // Where a number is the row at which a shard ends, the last step is short.
    for (size_t i = 1; i + 1 < values.size(); ++i) {
        if ((values[i] - values[i - 1]) % step != 0) return 0;
    }
    const int64_t count = std::ssize(values);
    const int64_t absent = (values.back() - values.front()) / step + 1 - count;
    return absent < count || (regular >= 3 && 2 * regular >= count) ? step : 0;
}

std::string too_few(const Series& series, const Kin& kin) {
    const int64_t declared = series.declared_files;
    const auto has = [&](int64_t value) {
        return kin.has_repeats ? series.members.contains(value) : kin.values.contains(value);
    };
    const int64_t count = kin.has_repeats ? std::ssize(series.members) : std::ssize(kin.values);
    if (count >= declared) return "";
    const auto& [first, number] = *series.members.begin();
    int64_t absent = 1;
    while (has(absent)) ++absent;
    // Counting may start at 0 or at 1.
    const std::string name =
        absent < declared ? number.with(absent) : number.with(0) + " or " + number.with(declared);
    return fmt::format("{} says that it is one of {} files, and the shards include only {} of them{}",
                       number.with(first), declared, count, first <= declared ? ": not " + name : "");
}

std::string gap_in(const Series& series, const Kin& kin, const Exists& exists) {
    std::vector<int64_t> values;
    for (const auto& member : series.members) values.push_back(member.first);
    const int64_t step = values.size() < 2 ? 0 : evident_step(values);
    if (step == 0) return "";
    const auto gap = [](const PathNumber& neighbour, int64_t value) {
        return fmt::format("The shards are numbered, and {} is not among them", neighbour.with(value));
    };
    for (size_t i = 1; i < values.size(); ++i) {
        if ((values[i] - values[i - 1]) % step != 0) continue;
        for (int64_t value = values[i - 1] + step; value < values[i]; value += step) {
            if (kin.has_repeats || !kin.values.contains(value))
                return gap(series.members.at(values[i - 1]), value);
        }
    }
    const PathNumber& first = series.members.begin()->second;
    if (kin.has_repeats && values.front() == 1 && kin.values.contains(0)) return gap(first, 0);

    // At either end, a folder that lacks its file shows the gap.
    const size_t slash = first.after.find('/');
    if (slash == std::string_view::npos || first.after != series.members.rbegin()->second.after) return "";
    const PathNumber folder{first.before, first.digits, first.after.substr(0, slash + 1)};
    for (const int64_t value : {values.front() - step, values.back() + step}) {
        if (value >= 0 && exists(folder.with(value)) && !exists(first.with(value))) return gap(first, value);
    }
    return "";
}

}  // namespace

std::string find_absent_file(std::span<const NumberedFile> files, const Exists& exists) {
    std::map<std::pair<std::string, std::string>, Kin> kins;
    for (const NumberedFile& file : files) {
        const std::vector<PathNumber> numbers = numbers_in(file.path);
        if (numbers.empty() && !file.is_listed && file.declared_files > std::ssize(files)) {
            return fmt::format("{} says that it is one of {} files", file.path, file.declared_files);
        }
        const bool says_count =
            std::ranges::any_of(numbers, [](const PathNumber& one) { return declared_by(one.after) > 0; });
        for (const PathNumber& number : numbers) {
            // A snapshot's files differ in their last number.
            const int64_t declared =
                !says_count && &number == &numbers.back() ? file.declared_files : declared_by(number.after);
            Kin& kin = kins[{without_numbers(number.before.substr(number.before.rfind('/') + 1)),
                             without_numbers(number.after)}];
            Series& series = kin.series[{number.before, declared}];
            const int64_t value = *leading_number(number.digits);
            series.declared_files = declared;
            series.is_listed = series.is_listed || file.is_listed;
            if (!series.members.try_emplace(value, number).second) continue;
            if (!kin.values.insert(value).second) kin.has_repeats = true;
        }
    }
    for (const auto& [pattern, kin] : kins) {
        for (const auto& [start, series] : kin.series) {
            if (series.is_listed) continue;
            std::string found = too_few(series, kin);
            if (found.empty()) found = gap_in(series, kin, exists);
            if (!found.empty()) return found;
        }
    }
    return "";
}

}  // namespace knn
