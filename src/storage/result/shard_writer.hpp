#pragma once

#include <memory>
#include <string>

#include "core/rows.hpp"

namespace knn {

struct NewShard {
    std::string path;
    std::string dataset;  ///< its groups are made as needed
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::float32;
    int gzip_level = 0;  ///< 0 for contiguous data; 1 to 9 for shuffled, compressed storage chunks
    bool overwrite = false;
};

/// Writes an HDF5 file with one 2-D dataset. Until commit() it is PATH.partial, which the destructor removes.
class ShardWriter {
public:
    /// Runs check_output_path() (output_path.hpp).
    explicit ShardWriter(const NewShard& shard);
    ~ShardWriter();

    /// Adds the next rows, in pieces of any size, with the shard's columns and type.
    void append(RowsView rows);

    /// Renames the file to PATH. Every row must have been appended.
    void commit();

private:
    struct State;

    std::unique_ptr<State> state_;
};

}  // namespace knn
