#pragma once

#include <memory>
#include <vector>

#include "storage/input/array_reader.hpp"
#include "storage/input/shard.hpp"

namespace knn {

/// An open shard. This file is the only place that lists the readers.
class ShardReader {
public:
    explicit ShardReader(Shard shard);
    ShardReader(const ShardReader&) = delete;
    ShardReader& operator=(const ShardReader&) = delete;

    /// Tasks that together put the shard's `rows` at `out`, as `target` (see Scatter). They need the reader
    /// alive. Several threads may call it at once.
    [[nodiscard]] std::vector<ReadTask> plan(RowRange rows, Scalar target, std::byte* out, int threads);

private:
    Shard shard_;
    std::vector<std::unique_ptr<ArrayReader>> readers_;
};

/// The reader of one array on its own.
std::unique_ptr<ArrayReader> open_array_reader(const StoredArray& array);

/// For reading a shard in its own type.
ReaderMemory reader_memory(const Shard& shard);

}  // namespace knn
