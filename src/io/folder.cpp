#include "io/folder.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "io/format.hpp"
#include "io/natural_order.hpp"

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
        if (name.starts_with('.') || is_work_file(name) || entry->is_directory(ignored)) continue;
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
            fmt::format("Cannot read {}: it is a Zarr store. Save the array as HDF5 or .npy.", folder));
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

}  // namespace

std::vector<std::string> list_folder(const std::string& folder) {
    const std::vector<std::string> paths = visible_files(folder);
    std::vector<std::string> shards;
    std::string first_family;
    for (const std::string& path : paths) {
        const std::string family = shard_family(path);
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
    return shards;
}

}  // namespace knn
