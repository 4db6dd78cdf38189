#pragma once

// What cfitsio says of a file's *units*: each a header, and an image or a table.

#include <string>
#include <vector>

#include "storage/file/file.hpp"
#include "storage/shard/field.hpp"

namespace knn::fits {

struct Unit {
    std::string name;  ///< its EXTNAME, or else its number
    int number = 0;    ///< from 0
    bool is_table = false;
    /// Why its values cannot be read as they lie, and the remedy. Empty if they can.
    std::string obstacle;
    /// The slowest axis comes first. A table has one.
    std::vector<int64_t> shape;
    /// An image has one, without a name.
    std::vector<Field> fields;
    int64_t cell_bytes = 0;
    int64_t offset = 0;
};

/// Those that have data. Throws InputError if the file is truncated or damaged.
std::vector<Unit> read_units(const InputFile& file);

}  // namespace knn::fits
