#pragma once

// What fetches the cells of an array.

#include <functional>
#include <memory>
#include <vector>

#include "storage/file/file.hpp"
#include "storage/shard/scatter.hpp"

namespace knn {

/// Work that may run on any thread, beside any other task.
using ReadTask = std::function<void()>;

/// An open array. It refers to the StoredArray that it was opened with.
class ArrayReader {
public:
    virtual ~ArrayReader() = default;

    /// Tasks that together give `scatter` its cells, of which there is at least one. They need the reader
    /// alive. Several threads may call it at once.
    [[nodiscard]] virtual std::vector<ReadTask> plan(const Scatter& scatter, int threads) = 0;
};

/// Opens a format's own reader, for an array that has no raw place.
using OpenReader = std::unique_ptr<ArrayReader> (*)(const StoredArray& array);

/// The memory that reading takes.
struct ReaderMemory {
    int64_t open_bytes = 0;  ///< for being open
    int64_t kept_bytes = 0;  ///< of decoded data, held from one read to the next
    int64_t task_bytes = 0;  ///< for each task while it runs
    int64_t tasks = 0;       ///< the most of those that can run at once
};

/// Tells that of a format's own reader. `verbatim` is as is_verbatim() says.
using MeasureReader = ReaderMemory (*)(const StoredArray& array, bool verbatim);

/// For an array that has a raw place, whatever the format.
std::unique_ptr<ArrayReader> open_raw_reader(const StoredArray& array, std::shared_ptr<const InputFile> file);
ReaderMemory raw_reader_memory(const StoredArray& array, bool verbatim);

}  // namespace knn
