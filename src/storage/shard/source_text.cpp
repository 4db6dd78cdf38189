#include "storage/shard/source_text.hpp"

#include <fmt/format.h>

#include <map>

#include "core/error.hpp"
#include "storage/file/natural_order.hpp"

namespace knn {
namespace {

ShardName split_at(const std::string& source, size_t colon) {
    if (colon == std::string::npos) return {source, ""};
    std::string dataset = source.substr(colon + 1);
    while (dataset.size() > 1 && dataset.back() == '/') dataset.pop_back();
    if (dataset != "/") dataset.erase(0, dataset.find_first_not_of('/'));
    return {source.substr(0, colon), dataset};
}

ShardName split_source(const std::string& source, const Exists& exists) {
    return split_at(source, exists(source) ? std::string::npos : source.rfind(':'));
}

}  // namespace

SourceText parse_source(const std::string& source, const Exists& exists) {
    SourceText text{split_source(source, exists)};
    if (source.starts_with('@') && !exists(text.name.path))
        text = {split_source(source.substr(1), exists), true};
    if (!text.name.path.empty()) return text;
    throw InputError(text.is_list ? "@ needs the name of a list, as in @shards.txt."
                                  : "A source has no path. Write it as PATH or PATH:DATASET.");
}

ShardName parse_stored_name(const std::string& entry, const Exists& exists) {
    if (exists(entry)) return {entry, ""};
    for (size_t colon = entry.rfind(':'); colon != std::string::npos && colon > 0;
         colon = entry.rfind(':', colon - 1)) {
        if (exists(entry.substr(0, colon))) return split_at(entry, colon);
    }
    return split_at(entry, entry.rfind(':'));
}

bool has_wildcards(std::string_view path) {
    return path.find_first_of("*?[") != std::string_view::npos;
}

std::vector<std::string> list_lines(std::string_view text) {
    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    constexpr std::string_view blanks = " \t\r\n";
    std::vector<std::string> lines;
    size_t begin = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
    while ((begin = text.find_first_not_of(blanks, begin)) != std::string::npos) {
        const size_t end = text.find_last_not_of(blanks, text.find('\n', begin)) + 1;
        lines.emplace_back(text.substr(begin, end - begin));
        begin = end;
    }
    return lines;
}

void check_order(std::span<const std::string> arguments, const Exists& exists) {
    std::map<std::pair<std::string, std::string>, std::string> latest;
    for (const std::string& argument : arguments) {
        const SourceText source = parse_source(argument, exists);
        // A list, or a glob that is still one, is not what a shell made of a glob.
        if (source.is_list || (has_wildcards(source.name.path) && !exists(source.name.path))) continue;
        std::string& before = latest[{without_numbers(source.name.path), source.name.dataset}];
        if (natural_less(argument, before)) {
            throw InputError(fmt::format(
                "{} comes before {}, which is not their natural order; a shell expands a glob that way. "
                "Quote the glob, or force this order with @LIST, a file with one source a line.",
                before, argument));
        }
        before = argument;
    }
}

}  // namespace knn
