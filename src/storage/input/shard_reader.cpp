#include "storage/input/shard_reader.hpp"

#include <algorithm>
#include <atomic>
#include <iterator>
#include <map>

#include "storage/input/csv/format.hpp"
#include "storage/input/hdf5/format.hpp"

namespace knn {
namespace {

ReaderMemory array_memory(const StoredArray& array, bool verbatim) {
    if (array.method == ReadMethod::raw) return raw_reader_memory(array, verbatim);
    if (array.method == ReadMethod::inflate) return hdf5::inflate_reader_memory(array);
    if (array.method == ReadMethod::library) return hdf5::library_reader_memory(array, verbatim);
    return csv::reader_memory(array);
}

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

std::unique_ptr<ArrayReader> open_array_reader(const StoredArray& array) {
    if (array.method == ReadMethod::raw)
        return open_raw_reader(array, std::make_shared<InputFile>(array.origins.back().path));
    if (array.method == ReadMethod::inflate) return hdf5::open_inflate_reader(array);
    if (array.method == ReadMethod::library) return hdf5::open_library_reader(array);
    return csv::open_reader(array);
}

ShardReader::ShardReader(Shard shard) : shard_(std::move(shard)) {
    // A group may have more columns than a process has descriptors.
    std::map<std::string, std::shared_ptr<const InputFile>> files;
    for (const StoredArray& array : shard_.arrays) {
        if (array.method == ReadMethod::raw) {
            std::shared_ptr<const InputFile>& file = files[array.origins.back().path];
            if (!file) file = std::make_shared<InputFile>(array.origins.back().path);
            readers_.push_back(open_raw_reader(array, file));
        } else {
            readers_.push_back(open_array_reader(array));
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

ReaderMemory reader_memory(const Shard& shard) {
    ReaderMemory all;
    for (const StoredArray& array : shard.arrays) {
        const ReaderMemory own = array_memory(array, is_verbatim(shard, array, scalar_of(shard.type)));
        all.open_bytes += own.open_bytes;
        all.kept_bytes += own.kept_bytes;
        all.task_bytes = std::max(all.task_bytes, own.task_bytes);
        all.tasks += own.tasks;
    }
    return all;
}

}  // namespace knn
