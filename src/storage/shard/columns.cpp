#include "storage/shard/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "core/error.hpp"

namespace knn {

std::string loose_name(std::string_view name) {
    std::string loose;
    for (const char letter : name) {
        if (letter == ' ' || letter == '_' || (letter >= '\t' && letter <= '\r')) continue;
        loose += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
        if (loose.ends_with("\xC2\xA0")) loose.resize(loose.size() - 2);  // a no-break space
    }
    return loose;
}

size_t find_heading(std::span<const Heading> headings, const std::string& name, const std::string& table) {
    for (const bool exactly : {true, false}) {
        const std::string wanted = exactly ? name : loose_name(name);
        const auto matches = [&](const Heading& heading) {
            return exactly ? heading.name == wanted : loose_name(heading.name) == wanted;
        };
        const auto found = std::ranges::find_if(headings, matches);
        if (found == headings.end()) continue;
        if (std::none_of(found + 1, headings.end(), matches)) return found - headings.begin();
        throw InputError(
            fmt::format("{} has several columns called {}. Rename one, or use --columns A:B.", table, name));
    }
    throw InputError(
        fmt::format("{} has no column {}. Choose among: {}.", table, name, list_names(names_of(headings))));
}

std::vector<Pick> choose_columns(std::span<const Heading> headings, const ColumnChoice& choice,
                                 const std::string& table) {
    std::vector<Pick> picks;
    std::set<size_t> named;
    for (const std::string& name : choice.names) {
        const size_t index = find_heading(headings, name, table);
        if (!named.insert(index).second) {
            throw InputError(fmt::format("The column {} of {} is named twice. Name it once.",
                                         headings[index].name, table));
        }
        picks.push_back({index, {0, headings[index].width}});
    }
    if (choice.names.empty()) {
        int64_t first = 0;
        for (size_t index = 0; index < headings.size(); first += headings[index++].width) {
            RowRange values{0, headings[index].width};
            if (choice.range) {
                values = {std::max<int64_t>(choice.range->begin - first, 0),
                          std::min(choice.range->end - first, values.end)};
            }
            if (!values.empty()) picks.push_back({index, values});
        }
        if (choice.range) check_column_range(*choice.range, first, table);
    }
    for (const Pick& pick : picks) {
        if (headings[pick.heading].numeric) continue;
        std::vector<std::string> usable;
        for (const Heading& heading : headings) {
            if (heading.numeric) usable.push_back(heading.name);
        }
        throw InputError(fmt::format("The column {} of {} is not numeric. Choose with --columns among: {}.",
                                     headings[pick.heading].name, table, list_names(usable)));
    }
    return picks;
}

std::vector<std::optional<size_t>> find_masks(std::span<const Heading> headings) {
    constexpr std::string_view suffix = ".mask";
    std::map<std::string_view, size_t> masks;  // by the name of what they mask
    for (size_t i = 0; i < headings.size(); ++i) {
        const std::string_view name = headings[i].name;
        if (headings[i].numeric && name.ends_with(suffix))
            masks[name.substr(0, name.size() - suffix.size())] = i;
    }
    std::vector<std::optional<size_t>> found(headings.size());
    for (size_t i = 0; i < headings.size(); ++i) {
        const auto mask = masks.find(headings[i].name);
        if (mask != masks.end() && headings[mask->second].width == headings[i].width) found[i] = mask->second;
    }
    return found;
}

void check_column_range(RowRange range, int64_t columns, const std::string& table) {
    if (range.end <= columns) return;
    throw InputError(
        fmt::format("{} has {} columns, which is too few for --columns {}:{}. Choose within 0:{}.", table,
                    columns, range.begin, range.end, columns));
}

void require_choice(std::span<const Heading> headings, const ColumnChoice& choice, const std::string& table,
                    bool for_labels) {
    if (!choice.all()) return;
    throw InputError(fmt::format("{} is a table of named columns. Choose {}, among: {}.", table,
                                 for_labels ? "one as PATH:NAME" : "the coordinates with --columns",
                                 list_names(names_of(headings))));
}

std::string list_names(std::span<const std::string> names) {
    constexpr size_t most_shown = 40;
    std::string text = names.empty() ? "none" : "";
    for (size_t i = 0; i < std::min(names.size(), most_shown); ++i) text += (i == 0 ? "" : ", ") + names[i];
    if (names.size() > most_shown) text += fmt::format(", and {} more", names.size() - most_shown);
    return text;
}

std::vector<std::string> names_of(std::span<const Heading> headings) {
    std::vector<std::string> names;
    for (const Heading& heading : headings) names.push_back(heading.name);
    return names;
}

}  // namespace knn
