#pragma once

// HDF5 as a format of shards, with the conventions of netCDF-4, AnnData, MATLAB and pandas. The functions are
// members of its Format, and take the lock themselves.

#include "storage/shard/format.hpp"

namespace knn::hdf5 {

Shard probe(const ShardName& name, const ReadOptions& options);
LabelShard open_labels(const ShardName& name);
Candidates find_candidates(const std::string& path);
Maker maker_of(const std::string& path);

}  // namespace knn::hdf5
