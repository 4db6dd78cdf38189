#pragma once

// HDF5 as a format of shards.

#include "io/file.hpp"
#include "io/format.hpp"

namespace knn::hdf5 {

/// At the start of the file, or after a user block.
bool has_signature(const InputFile& file);

const Format& format();

std::shared_ptr<ShardReader> open_inflate_reader(const Shard& shard);
ReaderMemory inflate_reader_memory(const Shard& shard);

std::shared_ptr<ShardReader> open_library_reader(const Shard& shard);
ReaderMemory library_reader_memory(const Shard& shard);

}  // namespace knn::hdf5
