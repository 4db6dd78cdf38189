#include "cli/write_shard.hpp"

#include <algorithm>
#include <vector>

#include "core/units.hpp"

namespace knn::cli {

void write_shard(const NewShard& shard, const RowSource& source, int64_t first_row, int threads,
                 const std::function<void(int64_t rows)>& progress) {
    const int64_t chunk_rows = std::min(divide_up(16 * mebibyte, source.row_bytes()), shard.rows);
    std::vector<std::byte> chunk(chunk_rows * source.row_bytes());
    ShardWriter writer(shard);
    for (int64_t done = 0; done < shard.rows; done += chunk_rows) {
        const int64_t rows = std::min(chunk_rows, shard.rows - done);
        source.read({first_row + done, first_row + done + rows}, chunk.data(), threads);
        writer.append({chunk.data(), rows, source.columns(), source.type()});
        if (progress) progress(rows);
    }
    writer.commit();
}

}  // namespace knn::cli
