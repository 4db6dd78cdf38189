// Reads by H5Dread(): every layout, filter and type, on one thread.

#include <cstring>

#include "io/hdf5/format.hpp"
#include "io/hdf5/types.hpp"

namespace knn::hdf5 {
namespace {

constexpr int64_t max_cache_bytes = 256 * mebibyte;
constexpr int64_t conversion_buffer_bytes = mebibyte;

/// Holds a band of storage chunks, so that consecutive reads decode each once. Without filters it is 0, and
/// the library's default serves.
int64_t cache_bytes(const Shard& shard) {
    return std::max(std::min(shard.band_bytes, max_cache_bytes), shard.storage_chunk_bytes);
}

/// A virtual dataset keeps each source that it has read open, with a cache, and silently reads fill values
/// once it runs out of descriptors. So it is opened anew after this many sources.
int64_t sources_at_once(const Shard& shard) {
    const int64_t affordable = 16 * mebibyte / (cache_bytes(shard) + open_file_bytes);
    return std::max<int64_t>(std::min(affordable, std::ssize(shard.origins) - 1), 1);
}

class LibraryReader final : public ShardReader {
public:
    explicit LibraryReader(const Shard& shard)
        : check_(shard.name.text()),
          name_(shard.name.dataset),
          columns_(shard.columns),
          row_bytes_(shard.columns * element_bytes(shard.type)),
          type_(shard.type),
          unwritten_(shard.unwritten) {
        std::vector<int64_t> starts;
        for (const Origin& origin : shard.origins) starts.push_back(origin.serves.begin);
        std::ranges::sort(starts);
        const int64_t step = sources_at_once(shard);
        for (int64_t i = 1 + step; i < std::ssize(starts); i += step) stretch_ends_.push_back(starts[i]);
        stretch_ends_.push_back(shard.rows);

        const Lock lock;
        file_ = open_file(shard.name.path);
        access_ = check_.own(H5Pcreate(H5P_DATASET_ACCESS));
        if (const int64_t bytes = cache_bytes(shard); bytes > 0) {
            // The cache is direct-mapped, by chunk coordinates that are each padded to a power of two.
            const int64_t slots = std::min<int64_t>(4 * (bytes / shard.storage_chunk_bytes) + 1, 65537);
            check_(H5Pset_chunk_cache(access_.id(), slots, bytes, 1));
        }
    }

    std::vector<ReadTask> plan(RowRange rows, std::byte* out, int /*threads*/) override {
        return {[this, rows, out] { read(rows, out); }};
    }

private:
    void read(RowRange rows, std::byte* out) {
        // A dataset that is never to be filled leaves the buffer as it is.
        if (unwritten_) std::memset(out, 0, rows.size() * row_bytes_);
        const Lock lock;
        for (int64_t row = rows.begin; row < rows.end;) {
            const int64_t stretch_end = *std::ranges::upper_bound(stretch_ends_, row);
            if (!dataset_.valid() || stretch_end != open_stretch_end_) {
                dataset_ = Handle();
                dataset_ = check_.own(open_dataset(file_.id(), name_, access_.id()).release());
                open_stretch_end_ = stretch_end;
            }
            const RowRange part{row, std::min(rows.end, stretch_end)};
            const RowSelection selection(dataset_.id(), part, columns_, check_);
            check_(H5Dread(dataset_.id(), wanted_type().id(), selection.in_memory.id(),
                           selection.in_file.id(), H5P_DEFAULT, out + (row - rows.begin) * row_bytes_));
            row = part.end;
        }
    }

    /// The library does not convert booleans to integers, and need not.
    [[nodiscard]] Handle wanted_type() const {
        Handle stored = check_.own(H5Dget_type(dataset_.id()));
        const H5T_class_t kind = H5Tget_class(stored.id());
        return kind == H5T_ENUM || kind == H5T_BITFIELD ? std::move(stored) : memory_type(type_, check_);
    }

    Checker check_;
    std::string name_;
    int64_t columns_;
    int64_t row_bytes_;
    ElementType type_;
    bool unwritten_;
    std::vector<int64_t> stretch_ends_;  ///< a stretch is the rows read through one opening of the dataset
    Handle file_;
    Handle access_;

    // The library's lock guards these.
    Handle dataset_;
    int64_t open_stretch_end_ = 0;
};

}  // namespace

std::shared_ptr<ShardReader> open_library_reader(const Shard& shard) {
    return std::make_shared<LibraryReader>(shard);
}

ReaderMemory library_reader_memory(const Shard& shard) {
    return {.open_bytes = open_file_bytes,
            .kept_bytes = sources_at_once(shard) * (cache_bytes(shard) + open_file_bytes),
            .task_bytes = 3 * shard.storage_chunk_bytes + conversion_buffer_bytes,
            .tasks = 1};
}

}  // namespace knn::hdf5
