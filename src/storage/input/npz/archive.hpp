#pragma once

#include <map>
#include <string>

#include "storage/numpy/array.hpp"

namespace knn::npz {

struct Member {
    npy::Place place;
    uint32_t crc = 0;
};

/// The .npy files of a zip archive, by their names without the extension. Throws InputError.
std::map<std::string, Member> list_members(const InputFile& file);

}  // namespace knn::npz
