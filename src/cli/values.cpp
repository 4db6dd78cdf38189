#include "cli/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "core/distance.hpp"
#include "core/error.hpp"
#include "core/validate.hpp"

namespace knn::cli {
namespace {

std::vector<std::string_view> split_at_commas(std::string_view text) {
    std::vector<std::string_view> parts;
    for (size_t begin = 0; begin <= text.size(); begin += parts.back().size() + 1)
        parts.push_back(text.substr(begin, text.find(',', begin) - begin));
    return parts;
}

/// With or without spaces and underscores around its digits. Empty unless it is a finite number.
std::optional<double> read_real(std::string_view text) {
    std::string digits(text.substr(std::min(text.find_first_not_of(' '), text.size())));
    digits.erase(digits.find_last_not_of(' ') + 1);
    std::erase(digits, '_');
    const char* const last = digits.data() + digits.size();
    double value = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    return error == std::errc{} && end == last && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

double parse_radius(std::string_view text, Metric metric) {
    struct Unit {
        std::string_view name;
        double per_degree;
    };
    constexpr std::array units{Unit{"deg", 1}, Unit{"arcmin", 60}, Unit{"arcsec", 3600}, Unit{"", 1}};
    const Unit unit = *std::ranges::find_if(units, [&](Unit one) { return text.ends_with(one.name); });
    const std::optional<double> value = read_real(text.substr(0, text.size() - unit.name.size()));
    if (!value || (!unit.name.empty() && metric != Metric::great_circle)) {
        throw InputError(
            fmt::format("--radius takes a number, not '{}'. Under --metric great-circle it may end in deg, "
                        "arcmin or arcsec.",
                        text));
    }
    check_radius(metric, *value);
    return *value / unit.per_degree;
}

}  // namespace

int64_t parse_integer(std::string_view option, std::string_view text, IntegerRange range) {
    std::string digits(text);
    std::erase(digits, '_');
    const char* const last = digits.data() + digits.size();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error == std::errc{} && end == last && value >= range.least && value <= range.most) return value;

    const std::string bounds = range.most == IntegerRange{}.most && error != std::errc::result_out_of_range
                                   ? fmt::format("of at least {}", range.least)
                                   : fmt::format("from {} to {}", range.least, range.most);
    throw InputError(fmt::format("{} takes a whole number {}, not '{}'.", option, bounds, text));
}

double parse_seconds(std::string_view option, std::string_view text) {
    const char* const last = text.data() + text.size();
    double seconds = 0;
    const auto [end, error] = std::from_chars(text.data(), last, seconds);
    if (error == std::errc{} && end == last && std::isfinite(seconds) && seconds >= 0) return seconds;
    throw InputError(fmt::format("{} takes a number of seconds, 0 or more, not '{}'.", option, text));
}

std::vector<double> parse_lengths(std::string_view option, std::string_view text) {
    std::vector<double> lengths;
    for (const std::string_view part : split_at_commas(text)) {
        const double length = read_real(part).value_or(-1);
        if (std::signbit(length) || length > max_magnitude) {
            throw InputError(fmt::format(
                "{} takes lengths from 0 to {}, not '{}'. Give one for all columns, or one a column as in "
                "100,50,0, where 0 leaves a column open.",
                option, max_magnitude, part));
        }
        lengths.push_back(length);
    }
    return lengths;
}

std::vector<double> parse_radii(std::string_view text, Metric metric) {
    std::vector<double> radii;
    for (const std::string_view part : split_at_commas(text)) radii.push_back(parse_radius(part, metric));
    if (std::ranges::is_sorted(radii)) return radii;
    throw InputError(fmt::format("the radii of --radius {} must ascend. Sort them.", text));
}

std::string format_box(std::span<const double> box) {
    constexpr size_t most_shown = 10;
    std::string text;
    for (const double length : box.first(std::min(box.size(), most_shown))) {
        if (!text.empty()) text += " x ";
        text += length == 0 ? "open" : fmt::format("{}", length);
    }
    return box.size() > most_shown ? text + " x ..." : text;
}

std::string describe_box(std::span<const double> box) {
    return box.empty() ? "" : ", in a periodic box of " + format_box(box);
}

std::string format_count(int64_t count) {
    std::string text = std::to_string(count);
    const size_t sign = count < 0 ? 1 : 0;
    for (size_t end = text.size(); end > 3 + sign; end -= 3) text.insert(end - 3, 1, ',');
    return text;
}

std::string count_of(int64_t count, std::string_view singular, std::string_view plural) {
    if (count == 1) return fmt::format("1 {}", singular);
    if (plural.empty()) return fmt::format("{} {}s", format_count(count), singular);
    return fmt::format("{} {}", format_count(count), plural);
}

std::string format_duration(double seconds) {
    if (seconds < 10) return fmt::format("{:.2f} s", seconds);
    const int64_t whole = std::llround(std::min(seconds, 1e12));
    if (whole < 60) return fmt::format("{} s", whole);
    if (whole < 3600) return fmt::format("{} min {:02} s", whole / 60, whole % 60);
    return fmt::format("{} h {:02} min", whole / 3600, whole / 60 % 60);
}

std::string format_rate(double per_second) {
    if (per_second < 1000) return fmt::format("{:.0f}", per_second);
    constexpr std::array prefixes{'k', 'M', 'G', 'T', 'P', 'E'};
    size_t prefix = 0;
    for (per_second /= 1000; per_second >= 1000 && prefix + 1 < prefixes.size(); ++prefix) per_second /= 1000;
    return fmt::format("{:.1f} {}", per_second, prefixes.at(prefix));
}

}  // namespace knn::cli
