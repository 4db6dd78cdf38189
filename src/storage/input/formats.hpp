#pragma once

// Which format a file has. Bad input throws InputError.

#include <optional>
#include <span>
#include <string>

#include "storage/shard/format.hpp"

namespace knn {

/// The table of formats.
std::span<const Format> all_formats();

/// One of those. Judges by content where the format has a signature, and otherwise by extension.
const Format& format_of(const std::string& path);

inline const Format& format_of(const Shard& shard) {
    return all_formats()[shard.format];
}

/// None in a format without datasets.
Candidates candidates_of(const std::string& path);

/// The format of a file in a folder, as a word for messages. Empty if it is no shard.
std::string shard_family(const std::string& path);

/// Whether it is a result, a report or a file of predictions, or any other file that we wrote from a result
/// and that holds no points.
bool is_our_output(const std::string& path);

/// Names a format that people may try and that is not read, with the way out. Empty for any other file.
std::optional<InputError> foreign_format(const InputFile& file);

}  // namespace knn
