#pragma once

// The two readers of datasets that do not lie in their file as they are.

#include <array>

#include "core/encoding.hpp"
#include "storage/shard/array_reader.hpp"

namespace knn::hdf5 {

/// An array's payload.
struct Chunking {
    bool is_ours_to_decode = false;  ///< the inflate reader serves, and not the library's
    int64_t chunk_bytes = 0;         ///< of one decoded storage chunk; 0 if nothing is decoded
    int64_t chunks = 0;
    int64_t band_bytes = 0;  ///< of the decoded storage chunks that one point passes through
    /// The least extent of a storage chunk on each stored axis, filtered or not; 0 if there are none.
    std::array<int64_t, 2> grain{};
};

inline auto encoded_members(Chunking& chunking) {
    return std::tie(chunking.is_ours_to_decode, chunking.chunk_bytes, chunking.chunks, chunking.band_bytes,
                    chunking.grain);
}

std::unique_ptr<ArrayReader> open_inflate_reader(const StoredArray& array, const Chunking& chunking);
ReaderMemory inflate_reader_memory(const Chunking& chunking);

std::unique_ptr<ArrayReader> open_library_reader(const StoredArray& array, const Chunking& chunking);
ReaderMemory library_reader_memory(const StoredArray& array, const Chunking& chunking, bool verbatim);

inline std::unique_ptr<ArrayReader> open_reader(const StoredArray& array) {
    const auto chunking = decode<Chunking>(array.payload);
    return (chunking.is_ours_to_decode ? open_inflate_reader : open_library_reader)(array, chunking);
}

inline ReaderMemory reader_memory(const StoredArray& array, bool verbatim) {
    const auto chunking = decode<Chunking>(array.payload);
    return chunking.is_ours_to_decode ? inflate_reader_memory(chunking)
                                      : library_reader_memory(array, chunking, verbatim);
}

}  // namespace knn::hdf5
