#pragma once

// What tells one search from another: the options that affect the answer, and each side's shards by order,
// shape, type and a sample of their rows. Paths, dates, formats and compression have no part in it.
// It tells most changes at a glance; digest.hpp tells the rest. Checkpoints and results store it, so what
// goes into it must never change.

#include <span>
#include <string>

#include "storage/input/shard_source.hpp"
#include "storage/result/result_header.hpp"

namespace knn {

/// A checksum of one shard's shape and type, and of a sample of its rows within `used`. The samples of a
/// side come to about 4 MiB, but have a row of every shard at least.
int64_t sample_shard(const ShardSource& source, size_t shard, RowRange used);

/// `samples` has sample_shard() of every shard.
std::string side_fingerprint(const ShardSource& source, std::span<const int64_t> samples);

/// One line of NAME=VALUE words. `query` is empty when the training rows are the queries.
std::string search_fingerprint(const ResultHeader& header, const std::string& train,
                               const std::string& query);

/// What differs, for a message: "-k was 9 and is now 8".
std::string describe_change(const std::string& before, const std::string& now);

}  // namespace knn
