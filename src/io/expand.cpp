// The part of listing.hpp that knows paths but no file format.

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>

#include "core/units.hpp"
#include "io/file.hpp"
#include "io/listing.hpp"
#include "io/natural_order.hpp"

namespace knn {
namespace {

constexpr int64_t max_list_bytes = 256 * mebibyte;

/// `folder` is empty or ends in a slash.
std::string within(const std::string& folder, const std::string& path) {
    return path.starts_with('/') ? path : folder + path;
}

ShardName split_at(const std::string& source, size_t colon) {
    if (colon == std::string::npos) return {source, ""};
    const size_t start = std::min(source.find_first_not_of('/', colon + 1), source.size());
    return {source.substr(0, colon), source.substr(start)};
}

/// Leaves the path as it was written.
ShardName split_source(const std::string& source, const std::string& folder) {
    if (stamp_of(within(folder, source))) return {source, ""};
    return split_at(source, source.rfind(':'));
}

bool names_a_list(const std::string& source, const std::string& folder) {
    return source.starts_with('@') && !stamp_of(within(folder, split_source(source, folder).path));
}

std::string escape_wildcards(const std::string& path) {
    std::string escaped;
    for (const char letter : path) {
        if (std::string_view("*?[\\").find(letter) != std::string_view::npos) escaped += '\\';
        escaped += letter;
    }
    return escaped;
}

std::vector<std::string> match(const std::string& pattern) {
    // Skipping a folder that cannot be read would silently renumber the rows after it.
    const auto stop = [](const char*, int cause) { return cause == ENOENT || cause == ENOTDIR ? 0 : 1; };
    glob_t found{};
    const std::unique_ptr<glob_t, void (*)(glob_t*)> owner(&found, globfree);
    const int status = ::glob(pattern.c_str(), GLOB_NOSORT, stop, &found);
    if (status == GLOB_NOMATCH) {
        throw InputError(
            fmt::format("No file matches {}. Check the pattern and the working folder.", pattern));
    }
    if (status != 0) {
        throw InputError(
            fmt::format("Cannot list a folder on the way to {}. Check the folders' permissions.", pattern));
    }
    std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    std::ranges::sort(paths, natural_less);
    return paths;
}

void add_file(const std::string& path, const std::string& dataset, std::vector<ShardName>& names) {
    if (is_folder(path)) {
        throw InputError(
            fmt::format("{} is a folder. Name its shards with a quoted glob, such as '{}{}*.h5'.", path, path,
                        path.ends_with('/') ? "" : "/"));
    }
    names.push_back({absolute_path(path), dataset});
}

void add_source(const ShardName& source, const std::string& folder, std::vector<ShardName>& names) {
    if (source.path.empty()) throw InputError("A source has no path. Write it as PATH or PATH:DATASET.");
    const std::string path = within(folder, source.path);
    if (stamp_of(path)) {
        add_file(path, source.dataset, names);
    } else if (const int cause = errno; source.path.find_first_of("*?[") == std::string::npos) {
        throw InputError(fmt::format("Cannot open {}: {}. Check the path{}.", path, system_reason(cause),
                                     source.dataset.empty() ? "" : "; the last colon starts the dataset"));
    } else {
        for (const std::string& file : match(within(escape_wildcards(folder), source.path))) {
            add_file(file, source.dataset, names);
        }
    }
}

/// The lines that are not blank, without the spaces around them.
std::vector<std::string> read_lines(const std::string& path) {
    const InputFile file(path);
    const auto refusal = [&] {
        return InputError(
            fmt::format("{} is not a list of sources. Give @ a text file with one a line.", path));
    };
    if (file.stamp().bytes > max_list_bytes) throw refusal();
    std::string text(file.stamp().bytes, '\0');
    file.read(0, file.stamp().bytes, reinterpret_cast<std::byte*>(text.data()));
    if (text.find('\0') != std::string::npos) throw refusal();

    constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
    constexpr std::string_view blanks = " \t\r\n";
    std::vector<std::string> lines;
    size_t begin = text.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
    while ((begin = text.find_first_not_of(blanks, begin)) != std::string::npos) {
        const size_t end = text.find_last_not_of(blanks, text.find('\n', begin)) + 1;
        lines.push_back(text.substr(begin, end - begin));
        begin = end;
    }
    return lines;
}

void add_list(const ShardName& list, std::vector<ShardName>& names) {
    if (list.path.empty()) throw InputError("@ needs the name of a list, as in @shards.txt.");
    const std::vector<std::string> lines = read_lines(list.path);
    if (lines.empty())
        throw InputError(fmt::format("The list {} is empty. Give one source a line.", list.path));
    const std::string folder = list.path.substr(0, list.path.rfind('/') + 1);
    for (const std::string& line : lines) {
        try {
            if (names_a_list(line, folder)) {
                throw InputError(fmt::format("{} is another list. Give it on the command line.", line));
            }
            ShardName source = split_source(line, folder);
            if (source.dataset.empty()) source.dataset = list.dataset;
            add_source(source, folder, names);
        } catch (const InputError& error) {
            throw InputError(fmt::format("In the list {}: {}", list.path, error.what()));
        }
    }
}

void check_order(std::span<const std::string> arguments) {
    std::map<std::string, std::string> latest;
    for (const std::string& argument : arguments) {
        std::string& before = latest[without_numbers(argument)];
        if (natural_less(argument, before)) {
            throw InputError(fmt::format(
                "{} comes before {}, which is not their natural order; a shell expands a glob that way. "
                "Quote the glob, or force this order with @LIST, a file with one source a line.",
                before, argument));
        }
        before = argument;
    }
}

}  // namespace

std::vector<ShardName> expand_sources(std::span<const std::string> arguments) {
    if (arguments.empty()) throw InputError("No source was given. Name at least one file.");
    check_order(arguments);
    std::vector<ShardName> names;
    for (const std::string& argument : arguments) {
        if (names_a_list(argument, "")) {
            add_list(split_source(argument.substr(1), ""), names);
        } else {
            add_source(split_source(argument, ""), "", names);
        }
    }
    return names;
}

std::vector<std::string> list_files(std::span<const std::string> arguments) {
    std::vector<std::string> paths;
    for (const std::string& argument : arguments) {
        if (names_a_list(argument, "")) paths.push_back(split_source(argument.substr(1), "").path);
    }
    return paths;
}

std::vector<ShardName> parse_stored_names(std::span<const std::string> entries) {
    std::vector<ShardName> names;
    for (const std::string& entry : entries) {
        // A default dataset may have colons in its name, so the file's existence decides.
        size_t colon = entry.rfind(':');
        while (colon != std::string::npos && colon > 0 && !is_file(entry.substr(0, colon))) {
            colon = entry.rfind(':', colon - 1);
        }
        if (colon == std::string::npos && !is_file(entry)) colon = entry.rfind(':');
        names.push_back(split_at(entry, colon));
    }
    return names;
}

}  // namespace knn
