#include "storage/input/formats.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

namespace knn {

// The build defines KNN_FORMATS as "hdf5_format, npy_format" and so on. This declares those functions.
using DescribeFormat = Format();
DescribeFormat KNN_FORMATS;

namespace {

/// Null if there is none.
template <typename Predicate>
const Format* find_format(const Predicate& fits) {
    const std::span formats = all_formats();
    const auto found = std::ranges::find_if(formats, fits);
    return found == formats.end() ? nullptr : &*found;
}

const Format* by_signature(const InputFile& file) {
    return find_format([&](const Format& one) { return one.has_signature && one.has_signature(file); });
}

const Format* by_extension(const std::string& path, std::vector<std::string_view> Format::*list) {
    std::string extension = extension_of(path);
    if (extension == ".gz") extension = extension_of(path.substr(0, path.size() - 3)) + extension;
    return find_format([&](const Format& one) { return std::ranges::count(one.*list, extension) > 0; });
}

bool is_regular(const std::string& path) {
    std::error_code ignored;
    return std::filesystem::is_regular_file(path, ignored);
}

Maker maker_in(const Format& format, const std::string& path) {
    return format.maker_of ? format.maker_of(path) : Maker::other;
}

InputError unknown_format(const std::string& path) {
    std::vector<std::string_view> signed_files;
    std::vector<std::string_view> extensions;
    for (const Format& format : all_formats()) {
        if (format.has_signature) {
            signed_files.push_back(format.signed_file);
        } else {
            extensions.insert(extensions.end(), format.extensions.begin(), format.extensions.end());
        }
    }
    return InputError(fmt::format(
        "{} is not {}. If it is in another format that is read, give it that extension, one of: {}.", path,
        fmt::join(signed_files, " or "), fmt::join(extensions, " ")));
}

}  // namespace

std::span<const Format> all_formats() {
    static const std::vector<Format> formats = [] {
        std::vector<Format> described;
        for (DescribeFormat* describe : {KNN_FORMATS}) described.push_back(describe());
        return described;
    }();
    return formats;
}

const Format& format_of(const std::string& path) {
    const InputFile file(path);
    if (const Format* const found = by_signature(file)) return *found;
    const Format* named = by_extension(path, &Format::extensions);
    if (!named) named = by_extension(path, &Format::vague_extensions);
    // A count of rows can spell a short signature by chance, but not the start of a Git LFS pointer.
    const std::string start = file.head(12);
    const bool is_own = named && std::ranges::any_of(named->shared_starts, [&](std::string_view own) {
                            return start.starts_with(own);
                        });
    if (!named || !(named->starts_with_count || is_own) || start == "version http") {
        if (std::optional<InputError> refusal = foreign_format(file)) throw std::move(*refusal);
    }
    if (file.stamp().bytes == 0) {
        throw InputError(fmt::format("{} has no bytes: it is truncated. Copy or write it again.", path));
    }
    if (!named) throw unknown_format(path);
    if (!named->has_signature) return *named;
    throw InputError(
        fmt::format("{} is not {}, despite its name. Copy or write it again, or correct the extension.", path,
                    named->signed_file));
}

Candidates candidates_of(const std::string& path) {
    const Format& format = format_of(path);
    return format.candidates ? format.candidates(path) : Candidates{};
}

std::string shard_family(const std::string& path) {
    // The extension is enough to count as a shard: skipping a damaged one would renumber the rows after it.
    const Format* format = by_extension(path, &Format::extensions);
    if (!format && is_regular(path)) format = by_signature(InputFile(path));
    if (!format || (is_regular(path) && maker_in(*format, path) != Maker::other)) return "";
    return format->name.empty() ? extension_of(path) : std::string(format->name);
}

bool is_our_output(const std::string& path) {
    if (!is_regular(path)) return false;
    const InputFile file(path);
    const Format* format = by_signature(file);
    if (!format) format = by_extension(path, &Format::extensions);
    if (format) return maker_in(*format, path) == Maker::us;
    const std::string start = file.head(64);
    return start.starts_with('{') && start.find("\"knn_mpi_version\"") != std::string::npos;
}

}  // namespace knn
