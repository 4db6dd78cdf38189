#include "storage/shard/shard_reader.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>

#include "storage/shard/sparse.hpp"

namespace knn {
namespace {

/// Has the last of the tasks to finish go on with `later`.
void continue_with(std::vector<ReadTask>& tasks, std::vector<ReadTask> later) {
    struct Sequel {
        std::atomic<size_t> awaited;
        std::vector<ReadTask> tasks;
    };
    const auto sequel = std::make_shared<Sequel>();
    sequel->awaited = tasks.size();
    sequel->tasks = std::move(later);
    for (ReadTask& task : tasks) {
        task = [sequel, own = std::move(task)] {
            own();
            if (--sequel->awaited > 0) return;
            for (const ReadTask& next : sequel->tasks) next();
        };
    }
}

}  // namespace

ShardReader::ShardReader(Shard shard, OpenReader open_reader) : shard_(std::move(shard)) {
    // A group may have more columns than a process has descriptors.
    std::map<std::string, std::shared_ptr<const InputFile>> files;
    for (const StoredArray& array : shard_.arrays) {
        if (array.raw) {
            std::shared_ptr<const InputFile>& file = files[array.origins.back().path];
            if (!file) file = std::make_shared<InputFile>(array.origins.back().path);
            readers_.push_back(open_raw_reader(array, file));
        } else if (!array.parts.empty()) {
            readers_.push_back(open_sparse_reader(array, open_reader));
        } else {
            readers_.push_back(open_reader(array));
        }
    }
}

std::vector<ReadTask> ShardReader::plan(RowRange rows, Scalar target, std::byte* out, int threads) {
    std::vector<ReadTask> tasks;
    std::vector<ReadTask> masks;  // that overwrite what other arrays give
    for (size_t i = 0; i < readers_.size(); ++i) {
        const StoredArray& array = shard_.arrays[i];
        const Scatter scatter(shard_, array, target, rows, out);
        if (rows.empty() || scatter.across().empty()) continue;
        const bool overwrites = array.on_missing == OnMissing::give_nan && array.runs.front().is_mask;
        std::ranges::move(readers_[i]->plan(scatter, threads),
                          std::back_inserter(overwrites ? masks : tasks));
    }
    if (!masks.empty()) continue_with(tasks, std::move(masks));
    return tasks;
}

void ShardReader::read(RowRange rows, Scalar target, std::byte* out) {
    for (const ReadTask& task : plan(rows, target, out, 1)) task();
}

}  // namespace knn
