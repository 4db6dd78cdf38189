// Reads by H5Dread(): every layout, filter and type, on one thread.

#include <array>
#include <cstring>

#include "storage/hdf5/types.hpp"
#include "storage/input/hdf5/readers.hpp"

namespace knn::hdf5 {
namespace {

constexpr int64_t max_cache_bytes = 256 * mebibyte;
constexpr int64_t conversion_buffer_bytes = mebibyte;
/// What is held of cells that cannot go straight to their place.
constexpr int64_t slab_bytes = 2 * mebibyte;

/// Holds a band of storage chunks, so that consecutive reads decode each once. Without filters it is 0, and
/// the library's default serves.
int64_t cache_bytes(const Chunking& chunking) {
    return std::max(std::min(chunking.band_bytes, max_cache_bytes), chunking.chunk_bytes);
}

/// The cache is direct-mapped, by chunk coordinates that are each padded to a power of two.
int64_t cache_slots(const Chunking& chunking) {
    if (chunking.chunk_bytes == 0) return 0;
    return std::min<int64_t>(4 * (cache_bytes(chunking) / chunking.chunk_bytes) + 1, 65537);
}

/// Of one dataset that is being read.
int64_t open_dataset_bytes(const Chunking& chunking) {
    constexpr int64_t slot_bytes = 512;
    return cache_bytes(chunking) + cache_slots(chunking) * slot_bytes + open_file_bytes;
}

/// A virtual dataset keeps each source that it has read open, with a cache, and silently reads fill values
/// once it runs out of descriptors. So it is opened anew after this many sources.
int64_t sources_at_once(const StoredArray& array, const Chunking& chunking) {
    const int64_t affordable = 16 * mebibyte / open_dataset_bytes(chunking);
    return std::max<int64_t>(std::min(affordable, std::ssize(array.origins) - 1), 1);
}

class LibraryReader final : public ArrayReader {
public:
    LibraryReader(const StoredArray& array, const Chunking& chunking)
        : array_(array), chunking_(chunking), check_(array.name.text()) {
        std::vector<int64_t> starts;
        for (const Origin& origin : array.origins) starts.push_back(origin.serves.begin);
        std::ranges::sort(starts);
        const int64_t step = sources_at_once(array, chunking);
        for (int64_t i = 1 + step; i < std::ssize(starts); i += step) stretch_ends_.push_back(starts[i]);
        stretch_ends_.push_back(array.points);

        const Lock lock;
        file_ = chunking.grain[0] > 0 ? open_chunked_file(array.name.path) : open_file(array.name.path);
        access_ = check_.own(H5Pcreate(H5P_DATASET_ACCESS));
        if (cache_bytes(chunking) > 0)
            check_(H5Pset_chunk_cache(access_.id(), cache_slots(chunking), cache_bytes(chunking), 1));
    }

    std::vector<ReadTask> plan(const Scatter& scatter, int /*threads*/) override {
        return {[this, scatter] { read(scatter); }};
    }

private:
    void read(const Scatter& scatter) {
        const RowRange points = scatter.points();
        const RowRange across = scatter.across();
        const int64_t point_bytes = across.size() * array_.cell_bytes;
        std::byte* const direct = scatter.direct();
        const int64_t slab_points = direct != nullptr
                                        ? points.size()
                                        : std::clamp<int64_t>(slab_bytes / point_bytes, 1, points.size());
        const auto slab =
            std::make_unique_for_overwrite<std::byte[]>(direct != nullptr ? 0 : slab_points * point_bytes);
        for (int64_t point = points.begin; point < points.end;) {
            const int64_t stretch_end = *std::ranges::upper_bound(stretch_ends_, point);
            const RowRange part{point, std::min({points.end, stretch_end, point + slab_points})};
            std::byte* const out =
                direct != nullptr ? direct + (point - points.begin) * point_bytes : slab.get();
            // A dataset that is never to be filled leaves the buffer as it is.
            if (array_.unwritten) std::memset(out, 0, part.size() * point_bytes);
            fetch(array_.transposed ? Box{across, part} : Box{part, across}, stretch_end, out);
            if (direct == nullptr) {
                scatter.place(
                    stored_block(array_, out, part, across,
                                 array_.transposed ? part.size() * array_.cell_bytes : point_bytes));
            }
            point = part.end;
        }
    }

    void fetch(Box box, int64_t stretch_end, std::byte* out) {
        const Lock lock;
        if (!dataset_.valid() || stretch_end != open_stretch_end_) {
            dataset_ = Handle();
            dataset_ = check_.own(open_dataset(file_.id(), array_.name.dataset, access_.id()).release());
            open_stretch_end_ = stretch_end;
        }
        box.resize(dataset_extent(dataset_.id(), check_).size());
        read_box(dataset_.id(), cell_type().id(), box, chunking_.grain, out, check_);
    }

    [[nodiscard]] Handle cell_type() const {
        const Handle stored = check_.own(H5Dget_type(dataset_.id()));
        if (!array_.has_records()) return field_type(stored.id(), array_.fields.front().scalar);
        Handle record = check_.own(H5Tcreate(H5T_COMPOUND, array_.cell_bytes));
        for (const Field& field : array_.fields) {
            const int index = check_(H5Tget_member_index(stored.id(), field.name.c_str()));
            const Handle member = check_.own(H5Tget_member_type(stored.id(), index));
            check_(H5Tinsert(record.id(), field.name.c_str(), field.offset,
                             field_type(member.id(), field.scalar).id()));
        }
        return record;
    }

    [[nodiscard]] Handle field_type(hid_t stored, Scalar scalar) const {
        // The library does not convert booleans to integers, and need not.
        if (scalar.kind == Scalar::Kind::boolean) return check_.own(H5Tcopy(stored));
        Handle value = memory_type(scalar, check_);
        if (H5Tget_class(stored) != H5T_ARRAY) return value;
        std::array<hsize_t, H5S_MAX_RANK> shape{};
        const int rank = check_(H5Tget_array_dims2(stored, shape.data()));
        return check_.own(H5Tarray_create2(value.id(), rank, shape.data()));
    }

    const StoredArray& array_;
    Chunking chunking_;
    Checker check_;
    std::vector<int64_t> stretch_ends_;  ///< a stretch is the points read through one opening of the dataset
    Handle file_;
    Handle access_;

    // The library's lock guards these.
    Handle dataset_;
    int64_t open_stretch_end_ = 0;
};

}  // namespace

std::unique_ptr<ArrayReader> open_library_reader(const StoredArray& array, const Chunking& chunking) {
    return std::make_unique<LibraryReader>(array, chunking);
}

ReaderMemory library_reader_memory(const StoredArray& array, const Chunking& chunking, bool verbatim) {
    const int64_t slab =
        verbatim ? 0 : std::max(slab_bytes, std::min(array.across, max_columns) * array.cell_bytes);
    return {.open_bytes = open_file_bytes,
            .kept_bytes = sources_at_once(array, chunking) * open_dataset_bytes(chunking),
            .task_bytes = 3 * chunking.chunk_bytes + conversion_buffer_bytes + slab +
                          (chunking.grain[0] > 0 ? read_box_bytes : 0),
            .tasks = 1};
}

}  // namespace knn::hdf5
