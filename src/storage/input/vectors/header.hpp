#pragma once

// The vector files of nearest-neighbour benchmarks. In .fvecs and its kin every row starts with its width, as
// an int32. .fbin and its kin start with the rows and the columns, as two uint32 or two uint64.
// Nothing here touches a file.

#include <string>
#include <string_view>
#include <vector>

#include "storage/shard/scalar.hpp"

namespace knn::vectors {

/// Enough for parse_header().
inline constexpr int64_t header_bytes = 16;

struct Header {
    Scalar scalar;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t data_offset = 0;
    bool width_prefix = false;
};

/// In lower case, with their dots. parse_header() takes only these.
std::vector<std::string_view> extensions();

/// `start` is the file's first bytes. Throws InputError unless the rows end exactly where the file does.
Header parse_header(std::string_view extension, std::string_view start, int64_t file_bytes,
                    const std::string& path);

}  // namespace knn::vectors
