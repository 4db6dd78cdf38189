#pragma once

#include <functional>

#include "core/row_source.hpp"
#include "storage/result/shard_writer.hpp"

namespace knn::cli {

/// Writes `shard.rows` rows of `source`, from `first_row` on, in bounded memory. `progress` may be empty; it
/// receives the rows written since its last call.
void write_shard(const NewShard& shard, const RowSource& source, int64_t first_row, int threads,
                 const std::function<void(int64_t rows)>& progress = {});

}  // namespace knn::cli
