#include "storage/shard/read_options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "core/error.hpp"

namespace knn {
namespace {

std::optional<int64_t> parse_index(std::string_view text) {
    std::string digits(text);
    std::erase(digits, '_');
    const char* const last = digits.data() + digits.size();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(digits.data(), last, value);
    if (error != std::errc{} || end != last || value < 0) return std::nullopt;
    return value;
}

std::string_view trimmed(std::string_view text) {
    text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
    return text.substr(0, text.find_last_not_of(' ') + 1);
}

}  // namespace

std::string ColumnChoice::text() const {
    return range ? fmt::format("{}:{}", range->begin, range->end) : fmt::format("{}", fmt::join(names, ","));
}

RowRange parse_range(std::string_view option, std::string_view text) {
    if (const size_t colon = text.find(':'); colon != std::string_view::npos) {
        const std::optional<int64_t> begin = parse_index(text.substr(0, colon));
        const std::optional<int64_t> end = parse_index(text.substr(colon + 1));
        if (begin && end && *begin <= *end) return {*begin, *end};
    }
    throw InputError(fmt::format("{} takes a range A:B, from A up to but without B, such as 0:30; not '{}'.",
                                 option, text));
}

ColumnChoice parse_columns(std::string_view text) {
    text = trimmed(text);
    ColumnChoice choice;
    if (text.find(':') != std::string_view::npos && text.find_first_not_of("0123456789_:-") == text.npos) {
        choice.range = parse_range("--columns", text);
        if (!choice.range->empty()) return choice;
        throw InputError(fmt::format("--columns {} is empty. A:B runs from A up to but without B.", text));
    }
    std::set<std::string_view> seen;
    for (size_t begin = 0; begin <= text.size();) {
        const size_t end = std::min(text.find(',', begin), text.size());
        const std::string_view name = trimmed(text.substr(begin, end - begin));
        if (name.empty()) {
            throw InputError(
                fmt::format("--columns takes a range such as 0:30 or names such as x,y,z; not '{}'.", text));
        }
        if (!seen.insert(name).second) {
            throw InputError(fmt::format("--columns names {} twice. Name each column once.", name));
        }
        choice.names.emplace_back(name);
        begin = end + 1;
    }
    return choice;
}

}  // namespace knn
