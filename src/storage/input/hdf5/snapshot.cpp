#include "storage/input/hdf5/snapshot.hpp"

#include <cmath>

#include "storage/hdf5/attributes.hpp"

namespace knn::hdf5 {
namespace {

std::vector<double> header_numbers(hid_t file, const ShardName& name, const char* attribute) {
    const Handle header(H5Oopen(file, "Header", H5P_DEFAULT));
    return header.valid() ? number_attribute(header.id(), attribute, Checker(name.text()))
                          : std::vector<double>();
}

/// 0 if the file does not say.
int64_t file_count(hid_t file, const ShardName& name) {
    for (const char* attribute : {"NumFilesPerSnapshot", "NumFiles"}) {
        const std::vector<double> count = header_numbers(file, name, attribute);
        if (count.size() == 1 && std::fabs(count.front()) < 1e9) return std::llround(count.front());
    }
    return 0;
}

/// The entry of a count by type that is about the dataset, such as entry 4 for PartType4/Coordinates.
std::optional<double> particles(hid_t file, const ShardName& name, const char* attribute) {
    constexpr std::string_view group = "PartType";
    if (!name.dataset.starts_with(group)) return std::nullopt;
    const std::vector<double> counts = header_numbers(file, name, attribute);
    const auto type = static_cast<size_t>(name.dataset[group.size()] - '0');
    return type < counts.size() ? std::optional(counts[type]) : std::nullopt;
}

}  // namespace

int64_t declared_files(hid_t file, const Shard& shard) {
    // A file that joins the parts, by copying or as a virtual dataset, often keeps the header of one of them.
    const bool is_whole =
        shard.layout == "virtual" ||
        (shard.rows > 0 && particles(file, shard.name, "NumPart_Total") == static_cast<double>(shard.rows));
    return is_whole ? 0 : file_count(file, shard.name);
}

bool is_declared_empty(hid_t file, const ShardName& name) {
    const std::optional<double> count = particles(file, name, "NumPart_ThisFile");
    return count ? *count == 0 : file_count(file, name) > 1;
}

}  // namespace knn::hdf5
