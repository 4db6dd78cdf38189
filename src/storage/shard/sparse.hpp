#pragma once

// A compressed sparse matrix, read as dense rows. Its *lines* are the rows of a CSR matrix, or the columns of
// a CSC one. Bad input throws InputError.

#include "storage/shard/array_reader.hpp"

namespace knn {

struct SparseParts {
    /// Each is one whole column of numbers.
    StoredArray values;
    StoredArray indices;
    StoredArray pointers;
    std::vector<int64_t> shape;
    bool by_columns = false;
};

/// With `turned`, points are the matrix's columns.
StoredArray sparse_array(const ShardName& name, SparseParts parts, bool turned);

// `open_reader` and `measure` are those of the format that holds the parts.
std::unique_ptr<ArrayReader> open_sparse_reader(const StoredArray& array, OpenReader open_reader);
ReaderMemory sparse_reader_memory(const StoredArray& array, MeasureReader measure);

}  // namespace knn
