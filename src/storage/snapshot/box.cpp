#include "storage/snapshot/box.hpp"

#include <algorithm>

#include "core/validate.hpp"
#include "storage/hdf5/attributes.hpp"

namespace knn {

std::vector<double> snapshot_box(const std::string& path) {
    if (!hdf5::has_signature(InputFile(path))) return {};
    const hdf5::Lock lock;
    const hdf5::Handle file = hdf5::open_file(path);
    const hdf5::Handle header(H5Oopen(file.id(), "Header", H5P_DEFAULT));
    if (!header.valid()) return {};
    std::vector<double> lengths = hdf5::number_attribute(header.id(), "BoxSize", hdf5::Checker(path));
    const auto is_length = [](double length) { return length > 0 && is_valid_value(length); };
    if (lengths.empty() || !std::ranges::all_of(lengths, is_length)) return {};
    if (std::ranges::count(lengths, lengths.front()) == std::ssize(lengths)) return {lengths.front()};
    return lengths;
}

}  // namespace knn
