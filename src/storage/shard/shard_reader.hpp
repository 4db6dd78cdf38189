#pragma once

#include <memory>
#include <vector>

#include "storage/shard/array_reader.hpp"
#include "storage/shard/shard.hpp"

namespace knn {

/// An open shard.
class ShardReader {
public:
    /// `open_reader` is that of its format.
    ShardReader(Shard shard, OpenReader open_reader);
    ShardReader(const ShardReader&) = delete;
    ShardReader& operator=(const ShardReader&) = delete;

    [[nodiscard]] const Shard& shard() const { return shard_; }

    /// Tasks that together put the shard's `rows` at `out`, as `target` (see Scatter). They need the reader
    /// alive. Several threads may call it at once.
    [[nodiscard]] std::vector<ReadTask> plan(RowRange rows, Scalar target, std::byte* out, int threads);
    /// Does those tasks on this thread.
    void read(RowRange rows, Scalar target, std::byte* out);

private:
    Shard shard_;
    std::vector<std::unique_ptr<ArrayReader>> readers_;
};

}  // namespace knn
