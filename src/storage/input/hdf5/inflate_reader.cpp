// Fetches storage chunks raw, under the library's lock, and decodes them on every thread.
// A *band* is the storage chunks that one point passes through.

#include <fmt/format.h>

#include <array>

#include "storage/input/hdf5/chunk_decoder.hpp"
#include "storage/input/hdf5/readers.hpp"

namespace knn::hdf5 {
namespace {

constexpr int64_t max_kept_bytes = 256 * mebibyte;
/// Threads that fill narrower strips of the same rows fight over cache lines.
constexpr int64_t strip_bytes = 256;
/// A task takes memory too, so tiny storage chunks share one.
constexpr int64_t least_task_bytes = 64 * kibibyte;
/// What keeping a storage chunk takes besides its values.
constexpr int64_t keeping_bytes = 192;

/// How many storage chunks of a band are kept when a read ends inside it.
int64_t kept_chunks(const Chunking& chunking) {
    return std::max<int64_t>(std::min(chunking.band_bytes / chunking.chunk_bytes,
                                      max_kept_bytes / (chunking.chunk_bytes + keeping_bytes)),
                             1);
}

/// A storage chunk that several reads share. The first to need it decodes it.
struct SharedChunk {
    std::mutex mutex;
    std::optional<Bytes> bytes;
};

using SharedChunks = std::vector<std::shared_ptr<SharedChunk>>;

class InflateReader final : public ArrayReader {
public:
    InflateReader(const StoredArray& array, const Chunking& chunking)
        : array_(array), chunking_(chunking), check_(array.name.text()), most_kept_(kept_chunks(chunking)) {
        const Lock lock;
        file_ = open_chunked_file(array.name.path);
        dataset_ = check_.own(open_dataset(file_.id(), array.name.dataset).release());
        const Handle creation = check_.own(H5Dget_create_plist(dataset_.id()));
        filters_ = filters_of(creation.id(), check_);
        std::vector<int64_t> chunk = storage_chunk_shape(creation.id(), check_);
        chunk.resize(2, 1);
        chunk_points_ = chunk[array.transposed ? 1 : 0];
        chunk_across_ = chunk[array.transposed ? 0 : 1];
    }

    std::vector<ReadTask> plan(const Scatter& scatter, int threads) override {
        const RowRange points = scatter.points();
        const RowRange bands{points.begin / chunk_points_, divide_up(points.end, chunk_points_)};
        // Every read needs the same storage chunks of a band.
        const int64_t skipped = scatter.across().begin / chunk_across_;
        const int64_t needed = divide_up(scatter.across().end, chunk_across_) - skipped;
        const int64_t least_chunks = divide_up(least_task_bytes, chunking_.chunk_bytes);
        const int64_t per_task = std::clamp<int64_t>(
            bands.size() * needed / (int64_t{2} * threads), 1,
            std::max(least_chunks, divide_up(strip_bytes, chunk_across_ * array_.cell_bytes)));
        const int64_t bands_per_task = std::max<int64_t>(std::min(per_task, least_chunks) / needed, 1);
        std::vector<ReadTask> tasks;
        const std::lock_guard lock(mutex_);
        const int64_t old_band = std::exchange(kept_band_, bands.end - 1);
        const SharedChunks old_chunks = std::exchange(kept_, {});
        for (RowRange some{bands.begin, bands.begin}; some.end < bands.end;) {
            // A band whose storage chunks may be shared with another read comes alone.
            const int64_t band = some.end;
            int64_t end = std::min(band + bands_per_task, bands.end - 1);
            if (band < old_band) end = std::min(end, old_band);
            some = {band, band == old_band ? band + 1 : std::max(end, band + 1)};
            SharedChunks shared = band == old_band ? old_chunks : SharedChunks();
            if (points.end < std::min(array_.points, (band + 1) * chunk_points_)) {
                while (std::ssize(shared) < std::min(needed, most_kept_)) {
                    shared.push_back(std::make_shared<SharedChunk>());
                }
                kept_ = shared;
            }

            for (int64_t first = 0; first < needed; first += per_task) {
                const RowRange strip{skipped + first, skipped + std::min(needed, first + per_task)};
                SharedChunks own(shared.begin() + std::min(first, std::ssize(shared)),
                                 shared.begin() + std::min(first + per_task, std::ssize(shared)));
                tasks.emplace_back([this, scatter, some, strip, own = std::move(own)] {
                    read_chunks(scatter, some, strip, own);
                });
            }
        }
        return tasks;
    }

private:
    [[nodiscard]] Bytes decode(int64_t first_row, int64_t first_column) const {
        const std::array corner{static_cast<hsize_t>(first_row), static_cast<hsize_t>(first_column)};
        Bytes stored;
        uint32_t skipped = 0;
        {
            const Lock lock;
            hsize_t stored_bytes = 0;
            check_(H5Dget_chunk_storage_size(dataset_.id(), corner.data(), &stored_bytes));
            stored = Bytes(stored_bytes);
#if H5_VERSION_GE(2, 0, 0)
            size_t room = stored.size();
            check_(H5Dread_chunk2(dataset_.id(), H5P_DEFAULT, corner.data(), &skipped, stored.data(), &room));
#else
            check_(H5Dread_chunk(dataset_.id(), H5P_DEFAULT, corner.data(), &skipped, stored.data()));
#endif
        }
        std::optional<Bytes> decoded = decode_chunk(std::move(stored), filters_, skipped,
                                                    chunk_points_ * chunk_across_ * array_.cell_bytes);
        if (!decoded) {
            throw InputError(fmt::format(
                "{} is damaged: the storage chunk at row {}, column {} fails its checksum or cannot be "
                "decompressed. Copy or write the file again.",
                check_.subject(), first_row, first_column));
        }
        return std::move(*decoded);
    }

    /// `shared` holds the leading storage chunks of the strip, as far as another read needs them too.
    void read_chunks(const Scatter& scatter, RowRange bands, RowRange strip,
                     const SharedChunks& shared) const {
        for (int64_t band = bands.begin; band < bands.end; ++band) {
            for (int64_t i = 0; i < strip.size(); ++i) {
                read_chunk(scatter, band * chunk_points_, (strip.begin + i) * chunk_across_,
                           i < std::ssize(shared) ? shared[i].get() : nullptr);
            }
        }
    }

    void read_chunk(const Scatter& scatter, int64_t point, int64_t across, SharedChunk* shared) const {
        SharedChunk own;
        SharedChunk& chunk = shared != nullptr ? *shared : own;
        const std::byte* data = nullptr;
        {
            const std::lock_guard lock(chunk.mutex);
            if (!chunk.bytes) chunk.bytes = array_.transposed ? decode(across, point) : decode(point, across);
            data = chunk.bytes->data();
        }
        const int64_t row_step = (array_.transposed ? chunk_points_ : chunk_across_) * array_.cell_bytes;
        scatter.place(stored_block(array_, data, {point, point + chunk_points_},
                                   {across, across + chunk_across_}, row_step));
    }

    const StoredArray& array_;
    Chunking chunking_;
    Checker check_;
    int64_t most_kept_;
    Handle file_;
    Handle dataset_;
    std::vector<Filter> filters_;
    int64_t chunk_points_ = 0;
    int64_t chunk_across_ = 0;

    std::mutex mutex_;  ///< guards the two members below
    int64_t kept_band_ = -1;
    SharedChunks kept_;  ///< the leading storage chunks of the band in which the last read ended
};

}  // namespace

std::unique_ptr<ArrayReader> open_inflate_reader(const StoredArray& array, const Chunking& chunking) {
    return std::make_unique<InflateReader>(array, chunking);
}

ReaderMemory inflate_reader_memory(const Chunking& chunking) {
    // Each filter has an input and an output, and zlib a window.
    return {.open_bytes = open_file_bytes,
            .kept_bytes = kept_chunks(chunking) * (chunking.chunk_bytes + keeping_bytes),
            .task_bytes = 2 * chunking.chunk_bytes + chunking.chunk_bytes / 512 + 64 * kibibyte,
            .tasks = chunking.chunks};
}

}  // namespace knn::hdf5
