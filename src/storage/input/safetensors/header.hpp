#pragma once

// The header of a .safetensors file: a length, and a JSON object. Nothing here touches a file.

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "storage/shard/scalar.hpp"

namespace knn::safetensors {

struct Tensor {
    Scalar scalar;  ///< no number, if its type is not read
    std::vector<int64_t> shape;
    int64_t offset = 0;  ///< in the file
};

/// The length of the whole header, from the first 8 bytes of the file.
int64_t header_bytes(std::string_view start, int64_t file_bytes, const std::string& path);

/// Throws InputError unless the header is sound, and its tensors fill the rest of the file.
std::map<std::string, Tensor> parse_header(std::string_view header, int64_t file_bytes,
                                           const std::string& path);

}  // namespace knn::safetensors
