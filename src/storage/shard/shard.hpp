#pragma once

// What is known of a shard, as plain data that can travel between ranks.

#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "core/rows.hpp"
#include "storage/shard/read_options.hpp"
#include "storage/shard/stored_array.hpp"

namespace knn {

/// The table that a source shows under the read options: a point in each row, and only the chosen columns.
struct Shard {
    ShardName name;
    size_t format = 0;  ///< its place in the table of formats, which probe_shard() fills in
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
    /// Of Format::variable_names, which are too many to travel; 0 if it has none.
    uint64_t variables_digest = 0;

    // For people.
    std::string stored_type;  ///< "float32", "int64, big-endian", "bool"
    std::string layout;       ///< "contiguous", "chunked 64 x 3", "virtual", "npy"
    std::string compression;  ///< "none", "shuffle+gzip"
    std::vector<std::string> warnings;

    /// Each has all the rows, and gives some of the columns.
    std::vector<StoredArray> arrays;

    /// Every file that is read, virtual sources included. Some may be listed twice.
    [[nodiscard]] std::vector<std::string> files() const {
        std::vector<std::string> paths{name.path};
        for (const StoredArray& array : arrays) {
            for (const Origin& origin : array.origins) paths.push_back(origin.path);
        }
        return paths;
    }
    bool operator==(const Shard&) const = default;
};

inline auto encoded_members(Shard& shard) {
    return std::tie(shard.name, shard.format, shard.rows, shard.columns, shard.type, shard.lacks_group,
                    shard.is_group, shard.one_dimensional, shard.unwritten, shard.omission,
                    shard.declared_files, shard.headings, shard.variables_digest, shard.stored_type,
                    shard.layout, shard.compression, shard.warnings, shard.arrays);
}

}  // namespace knn
