#include "storage/input/listing.hpp"

#include <fmt/format.h>
#include <glob.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <memory>
#include <set>

#include "core/units.hpp"
#include "storage/file/file.hpp"
#include "storage/file/natural_order.hpp"
#include "storage/input/folder.hpp"
#include "storage/input/formats.hpp"
#include "storage/shard/source_text.hpp"

namespace knn {
namespace {

constexpr int64_t max_list_bytes = 256 * mebibyte;

/// `folder` is empty or ends in a slash.
std::string within(const std::string& folder, const std::string& path) {
    return path.starts_with('/') ? path : folder + path;
}

Exists exists_within(const std::string& folder) {
    return [folder](const std::string& path) { return stamp_of(within(folder, path)).has_value(); };
}

SourceText parse_within(const std::string& folder, const std::string& source) {
    return parse_source(source, exists_within(folder));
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
    return without_our_files(paths);
}

void add_file(const std::string& path, const std::string& dataset, std::vector<ShardName>& names) {
    for (const std::string& file : is_folder(path) ? list_folder(path) : std::vector{path}) {
        names.push_back({absolute_path(file), dataset});
    }
}

void add_source(const ShardName& source, const std::string& folder, std::vector<ShardName>& names) {
    const std::string path = within(folder, source.path);
    if (stamp_of(path)) {
        add_file(path, source.dataset, names);
    } else if (const int cause = errno; !has_wildcards(source.path)) {
        throw InputError(fmt::format("Cannot open {}: {}. Check the path{}.", path, system_reason(cause),
                                     source.dataset.empty() ? "" : "; the last colon starts the dataset"));
    } else {
        for (const std::string& file : match(within(escape_wildcards(folder), source.path))) {
            add_file(file, source.dataset, names);
        }
    }
}

std::vector<std::string> read_lines(const std::string& path) {
    const InputFile file(path);
    const auto refusal = [&] {
        return InputError(
            fmt::format("{} is not a list of sources. Give @ a text file with one a line.", path));
    };
    if (file.stamp().bytes > max_list_bytes) throw refusal();
    const std::string text = file.head(max_list_bytes);
    if (text.find('\0') != std::string::npos) throw refusal();
    return list_lines(text);
}

void add_list(const ShardName& list, std::vector<ShardName>& names) {
    const std::vector<std::string> lines = read_lines(list.path);
    if (lines.empty())
        throw InputError(fmt::format("The list {} is empty. Give one source a line.", list.path));
    const std::string folder = list.path.substr(0, list.path.rfind('/') + 1);
    for (const std::string& line : lines) {
        try {
            SourceText source = parse_within(folder, line);
            if (source.is_list)
                throw InputError(fmt::format("{} is another list. Give it on the command line.", line));
            if (source.name.dataset.empty()) source.name.dataset = list.dataset;
            add_source(source.name, folder, names);
        } catch (const InputError& error) {
            throw InputError(fmt::format("In the list {}: {}", list.path, error.what()));
        }
    }
}

}  // namespace

std::vector<ShardName> expand_sources(std::span<const std::string> arguments) {
    if (arguments.empty()) throw InputError("No source was given. Name at least one file.");
    // A shell that expands a glob passes our own files along with the shards.
    std::vector<std::string> files;
    std::ranges::copy_if(arguments, std::back_inserter(files), is_file);
    std::set<std::string> ours(files.begin(), files.end());
    for (const std::string& file : files.size() > 1 ? without_our_files(files) : files) ours.erase(file);
    std::vector<std::string> kept(arguments.begin(), arguments.end());
    std::erase_if(kept, [&](const std::string& argument) { return ours.contains(argument); });

    check_order(kept, exists_within(""));
    std::vector<ShardName> names;
    for (const std::string& argument : kept) {
        const SourceText source = parse_within("", argument);
        if (source.is_list) {
            add_list(source.name, names);
        } else {
            add_source(source.name, "", names);
        }
    }
    return names;
}

void fill_datasets(std::vector<ShardName>& names,
                   const std::function<std::string(const std::string&)>& choose) {
    // One file answers for all with its extension, so that listing many shards opens few.
    std::map<std::string, bool> has_datasets;
    std::string chosen;
    for (ShardName& name : names) {
        if (!name.dataset.empty()) continue;
        const auto [entry, is_new] = has_datasets.try_emplace(without_numbers(extension_of(name.path)));
        if (is_new) entry->second = format_of(name.path).candidates != nullptr;
        if (!entry->second) continue;
        if (chosen.empty()) chosen = choose(name.path);
        name.dataset = chosen;
    }
}

std::string default_dataset(const std::string& path, Side side, const ColumnChoice& columns) {
    return choose_dataset(path, candidates_of(path), side, columns);
}

std::vector<ShardName> list_shards(std::span<const std::string> arguments, Side side,
                                   const ColumnChoice& columns) {
    std::vector<ShardName> names = expand_sources(arguments);
    fill_datasets(names, [&](const std::string& path) { return default_dataset(path, side, columns); });
    return names;
}

std::vector<ShardName> list_label_shards(std::span<const std::string> arguments) {
    std::vector<ShardName> names = expand_sources(arguments);
    fill_datasets(names, [](const std::string& path) { return choose_labels(path, candidates_of(path)); });
    return names;
}

Candidates list_candidates(const std::string& path) {
    return usable_candidates(candidates_of(path));
}

std::vector<ShardName> listed_names(std::span<const std::string> arguments) {
    std::vector<ShardName> names;
    for (const std::string& list : list_files(arguments)) add_list({list, ""}, names);
    return names;
}

std::vector<std::string> list_files(std::span<const std::string> arguments) {
    std::vector<std::string> paths;
    for (const std::string& argument : arguments) {
        if (const SourceText source = parse_within("", argument); source.is_list)
            paths.push_back(source.name.path);
    }
    return paths;
}

std::vector<ShardName> parse_stored_names(std::span<const std::string> entries) {
    std::vector<ShardName> names;
    for (const std::string& entry : entries) names.push_back(parse_stored_name(entry, is_file));
    return names;
}

}  // namespace knn
