#pragma once

// Finds what a writer leaves when it dies in a file that already has its full size. No format records that:
// the rows that it never reached are *blank*, all zero or all the dataset's fill value.

#include <span>
#include <string>

#include "storage/shard/array_reader.hpp"

namespace knn {

/// Describes a long run of blank rows among `rows` of binary arrays that lie side by side, as "ends in 500
/// rows of zeros". Empty if there is none. It looks at the end, and where the file system says that nothing
/// was written; of a table that is whole, it reads a few values.
std::string find_blank_rows(std::span<const StoredArray> arrays, OpenReader open_reader, RowRange rows);

}  // namespace knn
