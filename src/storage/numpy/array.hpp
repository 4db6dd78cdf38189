#pragma once

// An array as numpy.save writes it: in either order, or structured. Bad input throws InputError.

#include "storage/numpy/header.hpp"
#include "storage/shard/shard.hpp"

namespace knn::npy {

/// Where the header starts, and how many bytes it and the values take.
struct Place {
    RawPlace raw;
    int64_t bytes = 0;
};

Header read_header(const InputFile& file, const Place& place, const std::string& subject);

/// `columns` names fields of a structured array. Labels may be text.
Shard array_shard(const ShardName& name, const InputFile& file, const Place& place,
                  const std::string& columns, const ReadOptions& options, bool for_labels);

}  // namespace knn::npy
