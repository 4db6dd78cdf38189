#include "storage/input/format.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>

#include "storage/input/csv/format.hpp"
#include "storage/input/hdf5/format.hpp"
#include "storage/input/npy/format.hpp"
#include "storage/input/npy/header.hpp"
#include "storage/input/vectors/format.hpp"
#include "storage/input/vectors/header.hpp"

namespace knn {
namespace {

bool is_among(const std::string& extension, std::initializer_list<std::string_view> extensions) {
    return std::ranges::count(extensions, extension) > 0;
}

bool suggests_hdf5(const std::string& extension) {
    return is_among(extension, {".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".loom", ".nc", ".nc4", ".mat"});
}

}  // namespace

std::string extension_of(const std::string& path) {
    std::string extension = std::filesystem::path(path).extension().string();
    std::ranges::transform(extension, extension.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    return extension;
}

const Format& format_of(const std::string& path) {
    const InputFile file(path);
    if (hdf5::has_signature(file)) return hdf5::format();
    if (file.head(npy::signature.size()) == npy::signature) return npy::format();
    const std::string extension = extension_of(path);
    const bool is_vectors = vectors::knows(extension);
    // A count of rows can spell a short signature by chance, but not the start of a Git LFS pointer.
    if (!is_vectors || file.head(12) == "version http") {
        if (std::optional<InputError> refusal = foreign_format(file)) throw std::move(*refusal);
    }
    if (file.stamp().bytes == 0) {
        throw InputError(fmt::format("{} has no bytes: it is truncated. Copy or write it again.", path));
    }
    if (is_vectors) return vectors::format();
    if (is_among(extension, {".csv", ".tsv", ".tab", ".txt", ".dat", ".data"})) return csv::format();
    if (suggests_hdf5(extension) || extension == ".npy") {
        throw InputError(fmt::format(
            "{} is not {} file, despite its name. Copy or write it again, or correct the extension.", path,
            extension == ".npy" ? "a NumPy" : "an HDF5"));
    }
    throw InputError(
        fmt::format("{} is not an HDF5 file or a .npy file. If it is in another format that is read, give it "
                    "that extension: "
                    ".fvecs .bvecs .ivecs .fbin .u8bin .i8bin .f16bin .csv or .tsv.",
                    path));
}

std::string shard_family(const std::string& path) {
    // The extension is enough to count as a shard: skipping a damaged one would renumber the rows after it.
    const std::string extension = extension_of(path);
    if (extension == ".npy" || vectors::knows(extension)) return extension;
    if (is_among(extension, {".csv", ".tsv"})) return "CSV";
    if (!suggests_hdf5(extension)) {
        std::error_code ignored;
        if (!std::filesystem::is_regular_file(path, ignored)) return "";
        const InputFile file(path);
        if (file.head(npy::signature.size()) == npy::signature) return ".npy";
        if (!hdf5::has_signature(file)) return "";
    }
    return hdf5::maker_of(path) == hdf5::Maker::other ? "HDF5" : "";
}

bool is_our_output(const std::string& path) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(path, ignored)) return false;
    const InputFile file(path);
    if (hdf5::has_signature(file)) return hdf5::maker_of(path) == hdf5::Maker::us;
    const std::string start = file.head(64);
    return start.starts_with('{') && start.find("\"knn_mpi_version\"") != std::string::npos;
}

}  // namespace knn
