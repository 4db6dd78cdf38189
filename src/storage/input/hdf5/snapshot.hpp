#pragma once

// What the Header group of a simulation's snapshot or catalogue says of the files that it is split into, as
// Gadget, Arepo, Gizmo and SWIFT write it. The lock must be held.

#include "storage/hdf5/library.hpp"
#include "storage/shard/shard.hpp"

namespace knn::hdf5 {

/// Shard::declared_files, for a shard that has its rows counted.
int64_t declared_files(hid_t file, const Shard& shard);

/// Whether the file is a part of a snapshot that has nothing of the dataset's kind, and so needs no group for
/// it.
bool is_declared_empty(hid_t file, const ShardName& name);

}  // namespace knn::hdf5
