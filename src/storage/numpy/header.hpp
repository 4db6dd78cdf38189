#pragma once

// The header of a .npy file: a signature, a length, and a Python dictionary. Nothing here touches a file.

#include <string>
#include <string_view>
#include <vector>

#include "core/error.hpp"
#include "storage/shard/field.hpp"

namespace knn::npy {

inline constexpr std::string_view signature = "\x93NUMPY";
/// Enough for header_bytes().
inline constexpr int64_t preamble_bytes = 12;

struct Header {
    int64_t data_offset = 0;
    std::vector<int64_t> shape;
    bool fortran_order = false;
    int64_t cell_bytes = 0;
    /// One without a name, or those of a structured array. Each lies within the cell.
    std::vector<Field> fields;
};

/// Its items are Python objects.
struct PickledArray : InputError {
    using InputError::InputError;
};

/// The length of the whole header, at most 1 MiB, from the first bytes of the file.
int64_t header_bytes(std::string_view start, const std::string& path);

/// Throws InputError unless the header is sound, and its array ends exactly where the file does.
Header parse_header(std::string_view start, int64_t file_bytes, const std::string& path);

}  // namespace knn::npy
