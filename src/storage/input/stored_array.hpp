#pragma once

// A 2-D array in a file, and the columns that a shard takes from it. Its elements are *cells*: each is one
// number, or a record of fields. *Points* run along its first axis, or its second if it is transposed, and
// the other axis runs *across* them.

#include <array>
#include <bit>
#include <cstdint>
#include <limits>
#include <string>
#include <tuple>
#include <vector>

#include "core/rows.hpp"
#include "storage/input/csv/blocks.hpp"
#include "storage/input/scalar.hpp"
#include "storage/input/shard_name.hpp"

namespace knn {

/// One state of a file. It holds no device number, because those differ between nodes.
struct FileStamp {
    uint64_t inode = 0;
    int64_t bytes = 0;
    int64_t modified_ns = 0;
    /// Of its content or its permissions. Unlike the time above, no program can set it back.
    int64_t changed_ns = 0;

    bool operator==(const FileStamp&) const = default;
};

/// A file that an array depends on: its own, a virtual source, one that a link leads through, or external
/// storage.
struct Origin {
    std::string path;
    FileStamp stamp;
    RowRange serves;            ///< the points that need the file
    std::string object;         ///< tells the file's datasets apart, under any name; empty if none is read
    std::vector<RowRange> box;  ///< bounds what is read of that dataset, on each axis
    bool whole_box = true;      ///< all of the box is read

    bool operator==(const Origin&) const = default;
};

/// Which reader fetches an array's cells.
enum class ReadMethod {
    raw,      ///< they lie in origins.back(), from StoredArray::offset on
    inflate,  ///< HDF5 storage chunks that we decode ourselves
    library,  ///< anything else that HDF5 reads
    text,     ///< CSV
};

/// The stored values that mean "no data".
struct Missing {
    std::vector<double> marks;
    /// So does every value outside these limits.
    double least = -std::numeric_limits<double>::infinity();
    double most = std::numeric_limits<double>::infinity();

    bool operator==(const Missing&) const = default;
};

/// What becomes of a missing number.
enum class OnMissing { refuse_label, refuse_point, give_nan };

/// Values of one type within a cell, as the reader delivers it.
struct Field {
    std::string name;  ///< empty where the cell is one number
    Scalar scalar;
    int64_t offset = 0;
    int64_t count = 1;
    Missing missing;
    double fill = 0;  ///< what is found where nothing was written; it may be NaN

    bool operator==(const Field& other) const {
        const auto key = [](const Field& one) {
            return std::tuple(one.name, one.scalar, one.offset, one.count, one.missing,
                              std::bit_cast<uint64_t>(one.fill));
        };
        return key(*this) == key(other);
    }
};

/// What netCDF's attributes make of a stored number.
struct Packing {
    bool as_unsigned = false;
    bool scaled = false;
    bool in_float32 = false;  ///< the product and the sum are each rounded to it
    double scale = 1;
    double offset = 0;

    bool operator==(const Packing&) const = default;
};

/// Adjacent values that become adjacent columns of the shard.
struct Run {
    size_t field = 0;
    RowRange values;     ///< within the field of a record; otherwise across the points
    int64_t column = 0;  ///< of the first
    /// The values are not the columns' own: each that is not zero says that its column's value is missing.
    bool is_mask = false;

    bool operator==(const Run&) const = default;
};

struct StoredArray {
    ShardName name;
    int64_t points = 0;
    int64_t across = 0;  ///< 1 for records
    bool transposed = false;
    int64_t cell_bytes = 0;
    std::vector<Field> fields;
    Packing packing;
    std::vector<Run> runs;
    OnMissing on_missing = OnMissing::refuse_label;
    bool unwritten = false;  ///< wholly or partly; only under allow_unwritten
    std::string omission;    ///< as in Shard

    // For people.
    std::string stored_type;
    std::string layout;
    std::string compression = "none";

    // For the readers.
    ReadMethod method = ReadMethod::raw;
    int64_t offset = 0;
    bool width_prefix = false;        ///< an int32 before each stored row repeats its number of cells
    int64_t storage_chunk_bytes = 0;  ///< of one decoded storage chunk; 0 if nothing is decoded
    int64_t storage_chunks = 0;
    int64_t band_bytes = 0;  ///< of the decoded storage chunks that one point passes through
    /// The least extent of a storage chunk on each stored axis, filtered or not; 0 if there are none.
    std::array<int64_t, 2> grain{};
    csv::Blocks text;
    std::vector<Origin> origins;

    [[nodiscard]] bool has_records() const { return !fields.front().name.empty(); }
    [[nodiscard]] bool may_be_missing(const Run& run) const {
        return run.is_mask || fields[run.field].missing != Missing{};
    }
    bool operator==(const StoredArray&) const = default;
};

}  // namespace knn
