#pragma once

// What is known of a shard, as plain data that can travel between ranks.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/rows.hpp"
#include "storage/input/read_options.hpp"
#include "storage/input/stored_array.hpp"

namespace knn {

/// The table that a source shows under the read options: a point in each row, and only the chosen columns.
struct Shard {
    ShardName name;
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::float32;  ///< in which its rows travel
    bool lacks_group = false;                 ///< the dataset's whole group is absent; rows and columns are 0
    bool is_group = false;                    ///< DATASET is a group itself, or would have to be one
    bool one_dimensional = false;
    bool unwritten = false;  ///< wholly or partly; only under allow_unwritten
    /// Why it may hold less than it was meant to, although all of it can be read: the start of a message.
    std::string omission;
    /// How many files the whole table has, by this one's own account; 0 if it does not say.
    int64_t declared_files = 0;
    /// The names of all its columns, where it has names and the columns are taken by position.
    std::vector<std::string> headings;
    /// Of Format::variable_names(), which are too many to travel; 0 if it has none.
    uint64_t variables_digest = 0;

    // For people.
    std::string stored_type;  ///< "float32", "int64, big-endian", "bool"
    std::string layout;       ///< "contiguous", "chunked 64 x 3", "virtual", "npy"
    std::string compression;  ///< "none", "shuffle+gzip"
    std::vector<std::string> warnings;

    /// Each has all the rows, and gives some of the columns.
    std::vector<StoredArray> arrays;

    /// Every file that is read, virtual sources included. Some may be listed twice.
    [[nodiscard]] std::vector<std::string> files() const;
    bool operator==(const Shard&) const = default;
};

/// Bytes for another rank of the same job. Encodings may be concatenated, and then decode as one list.
std::string encode(std::span<const ShardName> names);
std::string encode(std::span<const Shard> shards);
std::vector<ShardName> decode_names(std::string_view bytes);
std::vector<Shard> decode_shards(std::string_view bytes);

}  // namespace knn
