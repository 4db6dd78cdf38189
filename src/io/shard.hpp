#pragma once

// What is known of a shard, as plain data that can travel between ranks.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/rows.hpp"
#include "io/read_options.hpp"

namespace knn {

struct ShardName {
    std::string path;     ///< absolute
    std::string dataset;  ///< without a leading slash; empty until the default is chosen

    /// "PATH:DATASET", for messages and results.
    [[nodiscard]] std::string text() const { return dataset.empty() ? path : path + ':' + dataset; }
    bool operator==(const ShardName&) const = default;
};

/// One state of a file. It holds no device number, because those differ between nodes.
struct FileStamp {
    uint64_t inode = 0;
    int64_t bytes = 0;
    int64_t modified_ns = 0;

    bool operator==(const FileStamp&) const = default;
};

/// A file that a shard depends on: its own, a virtual source, the target of a link, or external storage.
struct Origin {
    std::string path;
    FileStamp stamp;
    RowRange serves;            ///< the rows of the shard that need the file
    std::string object;         ///< tells the file's datasets apart, under any name; empty if none is read
    std::vector<RowRange> box;  ///< bounds what is read of that dataset, on each axis
    bool whole_box = true;      ///< all of the box is read

    bool operator==(const Origin&) const = default;
};

/// Which reader fetches a shard's rows.
enum class ReadMethod {
    raw,      ///< the rows lie in origins.back() as they do in memory, from Shard::offset on
    inflate,  ///< HDF5 storage chunks that we decode ourselves
    library,  ///< anything else that HDF5 reads
};

struct Shard {
    ShardName name;
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::float32;  ///< in which its rows travel
    bool lacks_group = false;                 ///< the dataset's whole group is absent; rows and columns are 0
    bool unwritten = false;                   ///< wholly or partly; only under allow_unwritten

    // For people.
    std::string stored_type;  ///< "float32", "int64, big-endian", "bool"
    std::string layout;       ///< "contiguous", "chunked 64 x 3", "compact", "external", "virtual"
    std::string compression;  ///< "none", "shuffle+gzip"

    // For the readers.
    ReadMethod method = ReadMethod::raw;
    int64_t offset = 0;
    int64_t storage_chunk_bytes = 0;  ///< of one decoded storage chunk; 0 if nothing is decoded
    int64_t storage_chunks = 0;
    int64_t band_bytes = 0;             ///< of the decoded storage chunks that one row passes through
    std::vector<double> missing_marks;  ///< values that the file declares to mean "no data"
    std::vector<Origin> origins;

    bool operator==(const Shard&) const = default;
};

/// Bytes for another rank of the same job. Encodings may be concatenated, and then decode as one list.
std::string encode(std::span<const ShardName> names);
std::string encode(std::span<const Shard> shards);
std::vector<ShardName> decode_names(std::string_view bytes);
std::vector<Shard> decode_shards(std::string_view bytes);

}  // namespace knn
