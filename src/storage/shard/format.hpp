#pragma once

// What a file format provides. Each is a folder of storage/input, and is named once, in the CMakeLists.txt
// there.

#include <string>
#include <string_view>
#include <vector>

#include "storage/shard/array_reader.hpp"
#include "storage/shard/candidates.hpp"
#include "storage/shard/label_shard.hpp"

namespace knn {

/// Who wrote a file. We write results, and what predict and export make of them; one export has the points
/// too. A writer's `helper` lies beside its shards, and is none itself.
enum class Maker { other, us, us_with_points, helper };

/// A column of a table, for people.
struct ColumnNote {
    std::string name;
    int64_t width = 1;  ///< more for an array
    std::string type;
    bool is_default = false;  ///< it holds coordinates, unless others are chosen
};

/// Of the shown_fields().
std::vector<ColumnNote> notes_of(const std::vector<Field>& fields);

/// Only `extensions` and `probe` are required. Bad input throws InputError.
struct Format {
    /// For messages. The shards of a folder must have one name; without any, each extension is its own.
    std::string_view name;
    /// In lower case, with their dots.
    std::vector<std::string_view> extensions;
    /// These are read too, but are so common that they do not make a file in a folder a shard.
    std::vector<std::string_view> vague_extensions;

    /// A format that has this is known by it alone, whatever the extension.
    bool (*has_signature)(const InputFile& file) = nullptr;
    /// What a file with the signature is, for messages: "an HDF5 file".
    std::string_view signed_file;
    /// How its files may start, where that is also how some start that are not read (foreign.cpp).
    std::vector<std::string_view> shared_starts;
    /// Its first bytes are a number, and so may spell another format's signature by chance.
    bool starts_with_count = false;
    /// A writer may give a file its full size first, and so leave blank rows if it dies (blank_rows.hpp).
    bool may_be_preallocated = true;

    /// Describes the shard, and throws unless every row can be read truly (assemble.hpp).
    Shard (*probe)(const ShardName& name, const ReadOptions& options) = nullptr;
    /// Without it, labels are the numbers that `probe` finds.
    LabelShard (*open_labels)(const ShardName& name, const LabelOptions& options) = nullptr;
    /// In any order. A format that has this needs a DATASET in each source; in others it can only name
    /// columns.
    Candidates (*candidates)(const std::string& path) = nullptr;
    /// Those of a table whose DATASET can only name columns; none for any other file. It reads few rows, if
    /// any.
    std::vector<ColumnNote> (*columns)(const ShardName& name, const ReadOptions& options) = nullptr;
    /// The labels by which the file's own tool calls a shard's rows, if it has such.
    std::optional<ShardName> (*row_names)(const ShardName& name, const ReadOptions& options) = nullptr;
    /// What the chosen columns measure, such as genes. Needed where `probe` sets Shard::variables_digest.
    std::vector<std::string> (*variable_names)(const ShardName& name, const ReadOptions& options) = nullptr;
    /// For a format that we write too, or whose writers leave helpers.
    Maker (*maker_of)(const std::string& path) = nullptr;

    // Needed where `probe` gives an array no raw place.
    OpenReader open_reader = nullptr;
    MeasureReader reader_memory = nullptr;
};

}  // namespace knn
