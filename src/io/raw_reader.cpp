#include <algorithm>

#include "core/units.hpp"
#include "io/file.hpp"
#include "io/format.hpp"

namespace knn {
namespace {

class RawReader final : public ShardReader {
public:
    explicit RawReader(const Shard& shard)
        : file_(shard.origins.back().path),
          offset_(shard.offset),
          row_bytes_(shard.columns * element_bytes(shard.type)) {}

    std::vector<ReadTask> plan(RowRange rows, std::byte* out, int threads) override {
        const int64_t bytes = rows.size() * row_bytes_;
        const int64_t start = offset_ + rows.begin * row_bytes_;
        // Several pieces a thread even out a slow one. Whole megabytes suit a parallel file system's stripes.
        const int64_t share = divide_up(bytes, int64_t{2} * threads);
        const int64_t piece_bytes =
            threads == 1
                ? bytes
                : std::min(round_up(share, share > mebibyte ? mebibyte : 256 * kibibyte), 8 * mebibyte);
        std::vector<ReadTask> tasks;
        for (int64_t done = 0; done < bytes; done += piece_bytes) {
            const int64_t count = std::min(piece_bytes, bytes - done);
            tasks.emplace_back(
                [this, start, done, count, out] { file_.read(start + done, count, out + done); });
        }
        return tasks;
    }

private:
    InputFile file_;
    int64_t offset_;
    int64_t row_bytes_;
};

}  // namespace

std::shared_ptr<ShardReader> open_raw_reader(const Shard& shard) {
    return std::make_shared<RawReader>(shard);
}

}  // namespace knn
