#include "storage/file/output_path.hpp"

#include <fmt/format.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

#include "core/error.hpp"
#include "core/units.hpp"
#include "storage/file/file.hpp"

namespace knn {
namespace {

namespace fs = std::filesystem;

void check_not_an_input(const std::string& path, std::span<const std::string> inputs) {
    if (!stamp_of(path)) return;
    for (const std::string& input : inputs) {
        if (!same_file(path, input)) continue;
        throw InputError(fmt::format("{} is an input{}, and is never overwritten. Choose another name.", path,
                                     absolute_path(path) == input ? "" : fmt::format(" ({})", input)));
    }
}

void check_folder(const std::string& path) {
    if (path.empty()) throw InputError("The name of an output is empty. Name a file.");
    if (path.ends_with('/') || is_folder(path)) {
        throw InputError(fmt::format("{} is a folder. Name a file in it.", path));
    }
    const std::string folder = folder_of(path);
    const int cause = ::access((folder + '/').c_str(), W_OK | X_OK) == 0 ? 0 : errno;
    if (cause == ENOENT || cause == ENOTDIR) {
        throw InputError(
            fmt::format("Cannot write {}: there is no folder {}. Create it first.", path, folder));
    }
    if (cause != 0) {
        throw InputError(fmt::format("Cannot write {}: the folder {} is unwritable ({}). Choose another.",
                                     path, folder, system_reason(cause)));
    }
}

/// Where writing to `path` would land, even through a link to a file that is not there yet.
fs::path destination(fs::path path) {
    constexpr int most_links = 40;
    std::error_code ignored;
    for (int i = 0; i < most_links && is_symlink(path, ignored); ++i) {
        path = path.parent_path() / read_symlink(path, ignored);
    }
    const fs::path resolved = weakly_canonical(absolute(path, ignored), ignored);
    return resolved.empty() ? path : resolved;
}

}  // namespace

std::string partial_path(const std::string& out) {
    return out + ".partial";
}

std::string header_path(const std::string& out) {
    return out + ".header";
}

std::string checkpoint_path(const std::string& out) {
    return out + ".checkpoint";
}

void check_output_path(const std::string& out, bool overwrite, std::span<const std::string> inputs) {
    const std::string partial = partial_path(out);
    check_not_an_input(out, inputs);
    check_not_an_input(partial, inputs);
    check_folder(out);

    struct stat status {};
    if (::stat(out.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
        throw InputError(fmt::format("{} is not a regular file. Choose another name.", out));
    }
    if (!overwrite && ::lstat(out.c_str(), &status) == 0) {
        throw InputError(
            fmt::format("{} exists. Pass --overwrite to replace it, or choose another name.", out));
    }
    // Work is written into this file, which must therefore be no other file too.
    if (::lstat(partial.c_str(), &status) == 0 && (!S_ISREG(status.st_mode) || status.st_nlink > 1)) {
        throw InputError(fmt::format(
            "{} is in the way: it is a link, or no regular file. Remove it, or choose another name.",
            partial));
    }
}

void check_extension(const std::string& out, std::string_view extension) {
    constexpr std::string_view hdf5 = ".h5 .hdf5 .h5ad ";
    constexpr std::string_view others =
        ".csv .tsv .txt .json .xlsx .parquet .arrow .feather .npy .npz .pkl .pt .safetensors .zarr .fits "
        ".mat .gz "
        ".zip .fvecs .bvecs .ivecs .fbin .u8bin .i8bin .f16bin ";
    const std::string given = extension_of(out);
    const auto is_among = [&](std::string_view list) {
        return !given.empty() && list.find(given + ' ') != list.npos;
    };
    if (given == extension || !(is_among(others) || (extension != ".h5" && is_among(hdf5)))) return;
    throw InputError(fmt::format("{} would not be a {} file, as its name says, but {}. Name it {}.", out,
                                 given, extension == ".h5" ? "HDF5" : fmt::format("a {} file", extension),
                                 fs::path(out).replace_extension(extension).string()));
}

void check_report_path(const std::string& report, const std::string& out,
                       std::span<const std::string> inputs) {
    check_not_an_input(report, inputs);
    for (const std::string& result :
         {out, partial_path(out), checkpoint_path(out), partial_path(checkpoint_path(out))}) {
        if (out.empty() || (!same_file(report, result) && destination(report) != destination(result)))
            continue;
        throw InputError(fmt::format("The report {} would replace the result. Choose another name.", report));
    }
    if (!is_file(report)) {
        check_folder(report);
    } else if (::access(report.c_str(), W_OK) != 0) {
        const int cause = errno;
        throw InputError(
            fmt::format("Cannot write {}: {}. Choose another name.", report, system_reason(cause)));
    }
}

void check_free_space(const std::string& out, int64_t bytes) {
    rlimit limit{};
    if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && static_cast<rlim_t>(bytes) > limit.rlim_cur) {
        throw Error(fmt::format("{} needs {} of disk space, but a file may hold only {}. Raise `ulimit -f`.",
                                out, format_bytes(bytes),
                                format_bytes(static_cast<int64_t>(limit.rlim_cur))));
    }
    // Some file systems report no size at all.
    struct statvfs disk {};
    if (::statvfs(folder_of(out).c_str(), &disk) != 0 || disk.f_blocks == 0) return;
    double room = static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize);
    // What a killed search left behind is about to be replaced.
    struct stat stale {};
    if (::stat(partial_path(out).c_str(), &stale) == 0) room += static_cast<double>(stale.st_blocks) * 512;
    if (static_cast<double>(bytes) > room) {
        throw Error(
            fmt::format("{} needs {} of disk space, but only {} is free. Make room, or write elsewhere.", out,
                        format_bytes(bytes), format_bytes(static_cast<int64_t>(room))));
    }
}

}  // namespace knn
