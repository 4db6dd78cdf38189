#pragma once

// A 2-D array in a file, and the columns that a shard takes from it. Its elements are *cells*: each is one
// number, or a record of fields. *Points* run along its first axis, or its second if it is transposed, and
// the other axis runs *across* them.

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "storage/file/file.hpp"
#include "storage/shard/box.hpp"
#include "storage/shard/field.hpp"
#include "storage/shard/shard_name.hpp"

namespace knn {

/// A file that an array depends on: its own, a virtual source, one that a link leads through, or external
/// storage.
struct Origin {
    std::string path;
    FileStamp stamp;
    RowRange serves;        ///< the points that need the file
    std::string object;     ///< tells the file's datasets apart, under any name; empty if none is read
    Box box;                ///< bounds what is read of that dataset, on each axis
    bool whole_box = true;  ///< all of the box is read

    bool operator==(const Origin&) const = default;
};

inline auto encoded_members(Origin& origin) {
    return std::tie(origin.path, origin.stamp, origin.serves, origin.object, origin.box, origin.whole_box);
}

/// Adjacent values that become adjacent columns of the shard.
struct Run {
    size_t field = 0;
    RowRange values;     ///< within the field of a record; otherwise across the points
    int64_t column = 0;  ///< of the first
    /// The values are not the columns' own: each that is not zero says that its column's value is missing.
    bool is_mask = false;

    bool operator==(const Run&) const = default;
};

/// What becomes of a missing number.
enum class OnMissing { refuse_label, refuse_point, give_nan };

/// Says that an array's stored rows lie one after another in the last of its origins.
struct RawPlace {
    int64_t offset = 0;
    bool width_prefix = false;  ///< an int32 before each stored row repeats its number of cells
    /// If this stretch of the file is not empty, it is compressed by Deflate, and `offset` counts what it
    /// holds.
    RowRange deflated;

    bool operator==(const RawPlace&) const = default;
};

struct StoredArray {
    ShardName name;
    int64_t points = 0;
    int64_t across = 0;  ///< 1 for records
    bool transposed = false;
    int64_t cell_bytes = 0;
    std::vector<Field> fields;
    std::vector<Run> runs;
    OnMissing on_missing = OnMissing::refuse_label;
    bool has_nulls = false;  ///< its reader may find values missing, by other means than marks
    bool unwritten = false;  ///< wholly or partly; only under allow_unwritten
    std::string omission;    ///< as in Shard

    // For people.
    std::string stored_type;
    std::string layout;
    std::string compression = "none";

    // Where the cells are.
    std::vector<Origin> origins;
    std::optional<RawPlace> raw;
    /// Of a sparse matrix: its values, their indices and its pointers (sparse.hpp).
    std::vector<StoredArray> parts;
    /// With neither, the format's own reader fetches them. This is what the format tells that reader,
    /// as encode() makes it; nothing else looks inside.
    std::string payload;

    [[nodiscard]] bool has_records() const { return !fields.front().name.empty(); }
    [[nodiscard]] bool may_be_missing(const Run& run) const {
        return run.is_mask || fields[run.field].missing != Missing{};
    }
    bool operator==(const StoredArray&) const = default;
};

inline auto encoded_members(StoredArray& array) {
    return std::tie(array.name, array.points, array.across, array.transposed, array.cell_bytes, array.fields,
                    array.runs, array.on_missing, array.unwritten, array.omission, array.stored_type,
                    array.layout, array.compression, array.origins, array.raw, array.payload, array.has_nulls,
                    array.parts);
}

}  // namespace knn
