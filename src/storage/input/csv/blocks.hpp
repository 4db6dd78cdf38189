#pragma once

#include <cstdint>
#include <tuple>
#include <vector>

namespace knn::csv {

enum class Encoding { utf8, utf16_little, utf16_big };

struct BlockStart {
    int64_t row = 0;
    int64_t offset = 0;  ///< in the file's bytes
};

/// An array's payload: what it takes to parse any part of a file that has been checked once. No comment lies
/// between two rows of a block. A block of no bytes stands for rows of empty cells.
struct Blocks {
    Encoding encoding = Encoding::utf8;
    char separator = ',';
    std::vector<size_t> cells;       ///< where in a record each column is
    std::vector<BlockStart> starts;  ///< the last is the end of the table
};

inline auto encoded_members(Blocks& blocks) {
    return std::tie(blocks.encoding, blocks.separator, blocks.cells, blocks.starts);
}

}  // namespace knn::csv
