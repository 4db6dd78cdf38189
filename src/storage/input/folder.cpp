#include "storage/input/folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "storage/file/natural_order.hpp"
#include "storage/input/formats.hpp"

namespace knn {
namespace {

namespace fs = std::filesystem;

bool is_work_file(const std::string& name) {
    return name.ends_with(".partial") || name.ends_with(".checkpoint");
}

std::vector<std::string> visible_files(const std::string& folder) {
    std::vector<std::string> paths;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
         entry.increment(error)) {
        const std::string name = entry->path().filename().string();
        std::error_code ignored;
        if (name.starts_with('.') || entry->is_directory(ignored)) continue;
        paths.push_back(entry->path().string());
    }
    if (error) {
        throw InputError(
            fmt::format("Cannot list {}: {}. Check the folder's permissions.", folder, error.message()));
    }
    std::ranges::sort(paths, natural_less);
    return paths;
}

InputError no_shards(const std::string& folder, const std::vector<std::string>& paths) {
    for (const char* name : {".zarray", ".zgroup", "zarr.json"}) {
        if (!is_file(folder + '/' + name)) continue;
        return InputError(
            fmt::format("Cannot read {}: it is a Zarr store. The Python package streams those: "
                        "knn_mpi.search(zarr.open(PATH), k=10). See docs/python.md.",
                        folder));
    }
    for (const std::string& path : paths) {
        std::error_code ignored;
        if (!fs::is_regular_file(path, ignored)) continue;
        if (std::optional<InputError> refusal = foreign_format(InputFile(path))) return std::move(*refusal);
    }
    return InputError(
        fmt::format("The folder {} has no shards of a known format, and its subfolders are not searched. "
                    "Name the files with a "
                    "quoted glob, such as '{}'.",
                    folder, (fs::path(folder) / "*/*.h5").string()));
}

/// A file such as part.7.h5.gz or part.7.h5.tmp, where there is no part.7.h5, is a shard that is not ready.
/// Skipping it would lose its rows.
void check_skipped(const std::vector<std::string>& paths, const std::vector<std::string>& shards) {
    const std::set<std::string_view> taken(shards.begin(), shards.end());
    std::set<std::string> patterns;
    for (const std::string& shard : shards) patterns.insert(without_numbers(shard));
    for (const std::string& path : paths) {
        if (taken.contains(path)) continue;
        for (size_t end = path.rfind('/') + 1; end < path.size();) {
            end = std::min(path.find('.', end + 1), path.size());
            const std::string start = path.substr(0, end);
            if (!patterns.contains(without_numbers(start))) continue;
            if (is_file(start + ".checkpoint") || (start == path ? is_our_output(path) : is_file(start)))
                continue;
            throw InputError(
                fmt::format("{} is named like the shards, but is unfinished, damaged or in another format. "
                            "Make it a shard like the others, or move it away.",
                            path));
        }
    }
}

}  // namespace

std::vector<std::string> without_our_files(const std::vector<std::string>& paths) {
    // The first and the last of the names that differ only in their digits answer for all, so that listing
    // many shards opens few.
    std::map<std::string, std::pair<std::string, std::string>> ends;
    for (const std::string& path : paths)
        ends.try_emplace(without_numbers(path), path, path).first->second.second = path;
    std::erase_if(ends, [](const auto& entry) {
        const auto& [first, last] = entry.second;
        return !is_our_output(first) && (last == first || !is_our_output(last));
    });
    std::vector<std::string> others;
    std::ranges::copy_if(paths, std::back_inserter(others), [&](const std::string& path) {
        return !is_work_file(path) && !(ends.contains(without_numbers(path)) && is_our_output(path));
    });
    if (others.empty()) return paths;
    check_skipped(paths, others);
    return others;
}

std::vector<std::string> list_folder(const std::string& folder) {
    const std::vector<std::string> paths = visible_files(folder);
    std::vector<std::string> shards;
    std::string first_family;
    for (const std::string& path : paths) {
        const bool is_copy = path.ends_with(".gz") && is_file(path.substr(0, path.size() - 3));
        const std::string family = is_work_file(path) || is_copy ? "" : shard_family(path);
        if (family.empty()) continue;
        if (shards.empty()) first_family = family;
        if (family != first_family) {
            throw InputError(fmt::format(
                "The folder {} has mixed formats: {} is {}, and {} is {}. Name the shards with a quoted "
                "glob, such as '{}'.",
                folder, shards.front(), first_family, path, family,
                (fs::path(folder) / ('*' + fs::path(shards.front()).extension().string())).string()));
        }
        shards.push_back(path);
    }
    if (shards.empty()) throw no_shards(folder, paths);
    check_skipped(paths, shards);
    return shards;
}

}  // namespace knn
