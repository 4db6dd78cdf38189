#include "storage/input/shard_reader.hpp"

#include <algorithm>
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
    for (size_t i = 0; i < readers_.size(); ++i) {
        const Scatter scatter(shard_, shard_.arrays[i], target, rows, out);
        if (rows.empty() || scatter.across().empty()) continue;
        std::ranges::move(readers_[i]->plan(scatter, threads), std::back_inserter(tasks));
    }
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
