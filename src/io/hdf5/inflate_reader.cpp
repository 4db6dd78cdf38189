// Fetches storage chunks raw, under the library's lock, and decodes them on every thread.
// A *band* is the storage chunks that one row passes through.

#include <fmt/format.h>

#include <array>
#include <cstring>

#include "io/hdf5/chunk_decoder.hpp"
#include "io/hdf5/format.hpp"

namespace knn::hdf5 {
namespace {

constexpr int64_t max_kept_bytes = 256 * mebibyte;
/// Threads that fill narrower strips of the same rows fight over cache lines.
constexpr int64_t strip_bytes = 256;

/// How many storage chunks of a band are kept when a read ends inside it.
int64_t kept_chunks(const Shard& shard) {
    return std::max<int64_t>(std::min(shard.band_bytes, max_kept_bytes) / shard.storage_chunk_bytes, 1);
}

/// A storage chunk that several reads share. The first to need it decodes it.
struct SharedChunk {
    std::mutex mutex;
    std::optional<Bytes> bytes;
};

using SharedChunks = std::vector<std::shared_ptr<SharedChunk>>;

template <typename Width>
void copy_rows(const std::byte* from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t rows,
               Width width) {
    for (int64_t row = 0; row < rows; ++row)
        std::memcpy(to + row * to_stride, from + row * from_stride, width);
}

class InflateReader final : public ShardReader {
public:
    explicit InflateReader(const Shard& shard)
        : check_(shard.name.text()),
          rows_(shard.rows),
          columns_(shard.columns),
          value_bytes_(element_bytes(shard.type)),
          most_kept_(kept_chunks(shard)) {
        const Lock lock;
        file_ = open_file(shard.name.path);
        dataset_ = check_.own(open_dataset(file_.id(), shard.name.dataset).release());
        const Handle creation = check_.own(H5Dget_create_plist(dataset_.id()));
        filters_ = filters_of(creation.id(), check_);
        const std::vector<int64_t> chunk = storage_chunk_shape(creation.id(), check_);
        chunk_rows_ = chunk.at(0);
        chunk_columns_ = chunk.at(1);
    }

    std::vector<ReadTask> plan(RowRange rows, std::byte* out, int threads) override {
        const RowRange bands{rows.begin / chunk_rows_, divide_up(rows.end, chunk_rows_)};
        const int64_t across = divide_up(columns_, chunk_columns_);
        const int64_t per_task = std::clamp<int64_t>(bands.size() * across / (int64_t{2} * threads), 1,
                                                     divide_up(strip_bytes, chunk_columns_ * value_bytes_));
        std::vector<ReadTask> tasks;
        const std::lock_guard lock(mutex_);
        const int64_t old_band = std::exchange(kept_band_, bands.end - 1);
        const SharedChunks old_chunks = std::exchange(kept_, {});
        for (int64_t band = bands.begin; band < bands.end; ++band) {
            SharedChunks shared = band == old_band ? old_chunks : SharedChunks();
            const RowRange whole{band * chunk_rows_, std::min(rows_, (band + 1) * chunk_rows_)};
            if (rows.end < whole.end) {
                while (std::ssize(shared) < std::min(across, most_kept_)) {
                    shared.push_back(std::make_shared<SharedChunk>());
                }
                kept_ = shared;
            }
            shared.resize(across);

            const RowRange part = intersection(rows, whole);
            std::byte* to = out + (part.begin - rows.begin) * columns_ * value_bytes_;
            for (int64_t first = 0; first < across; first += per_task) {
                SharedChunks strip(shared.begin() + first,
                                   shared.begin() + std::min(across, first + per_task));
                tasks.emplace_back([this, part, to, first, strip = std::move(strip)] {
                    for (int64_t i = 0; i < std::ssize(strip); ++i) {
                        read_chunk(part, (first + i) * chunk_columns_, strip[i].get(), to);
                    }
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
        std::optional<Bytes> decoded =
            decode_chunk(std::move(stored), filters_, skipped, chunk_rows_ * chunk_columns_ * value_bytes_);
        if (!decoded) {
            throw InputError(fmt::format(
                "{} is damaged: the storage chunk at row {}, column {} fails its checksum or cannot be "
                "decompressed. Copy or write the file again.",
                check_.subject(), first_row, first_column));
        }
        return std::move(*decoded);
    }

    /// `rows` lie in one band, and `out` is the start of the first.
    void read_chunk(RowRange rows, int64_t first_column, SharedChunk* shared, std::byte* out) const {
        SharedChunk own;
        SharedChunk& chunk = shared != nullptr ? *shared : own;
        const int64_t rows_before = rows.begin % chunk_rows_;
        const int64_t stride = chunk_columns_ * value_bytes_;
        const std::byte* from = nullptr;
        {
            const std::lock_guard lock(chunk.mutex);
            if (!chunk.bytes) chunk.bytes = decode(rows.begin - rows_before, first_column);
            from = chunk.bytes->data() + rows_before * stride;
        }
        const int64_t row_bytes = columns_ * value_bytes_;
        const int64_t width = std::min(chunk_columns_, columns_ - first_column) * value_bytes_;
        const auto copy = [&](auto bytes) {
            copy_rows(from, stride, out + first_column * value_bytes_, row_bytes, rows.size(), bytes);
        };
        // h5py's automatic storage chunks are a few columns wide, where a call for each row would dominate.
        if (chunk_columns_ == columns_) {
            std::memcpy(out, from, rows.size() * row_bytes);
        } else if (width == 4) {
            copy(std::integral_constant<size_t, 4>());
        } else if (width == 8) {
            copy(std::integral_constant<size_t, 8>());
        } else if (width == 16) {
            copy(std::integral_constant<size_t, 16>());
        } else {
            copy(width);
        }
    }

    Checker check_;
    int64_t rows_;
    int64_t columns_;
    int64_t value_bytes_;
    int64_t most_kept_;
    Handle file_;
    Handle dataset_;
    std::vector<Filter> filters_;
    int64_t chunk_rows_ = 0;
    int64_t chunk_columns_ = 0;

    std::mutex mutex_;  ///< guards the two members below
    int64_t kept_band_ = -1;
    SharedChunks kept_;  ///< the leading storage chunks of the band in which the last read ended
};

}  // namespace

std::shared_ptr<ShardReader> open_inflate_reader(const Shard& shard) {
    return std::make_shared<InflateReader>(shard);
}

ReaderMemory inflate_reader_memory(const Shard& shard) {
    // Each filter has an input and an output, and zlib a window.
    return {.open_bytes = open_file_bytes,
            .kept_bytes = kept_chunks(shard) * shard.storage_chunk_bytes,
            .task_bytes = 2 * shard.storage_chunk_bytes + shard.storage_chunk_bytes / 512 + 64 * kibibyte,
            .tasks = shard.storage_chunks};
}

}  // namespace knn::hdf5
