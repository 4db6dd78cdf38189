#pragma once

// From SOURCE arguments to shard names: the first step towards a catalogue (catalogue.hpp).
// Every function throws InputError.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "storage/shard/candidates.hpp"
#include "storage/shard/shard.hpp"

namespace knn {

/// Expands files, folders, globs and lists into at least one name. A dataset not given stays empty.
std::vector<ShardName> expand_sources(std::span<const std::string> arguments);

/// Gives one dataset to the names that need one and have none: choose(path) of the first of them.
void fill_datasets(std::vector<ShardName>& names,
                   const std::function<std::string(const std::string&)>& choose);

/// choose_dataset() among the file's candidates.
std::string default_dataset(const std::string& path, Side side, const ColumnChoice& columns);

/// expand_sources(), with the default dataset filled in.
std::vector<ShardName> list_shards(std::span<const std::string> arguments, Side side,
                                   const ColumnChoice& columns = {});
std::vector<ShardName> list_label_shards(std::span<const std::string> arguments);

/// The file's usable_candidates().
Candidates list_candidates(const std::string& path);

/// The files that `@LIST` arguments name. They are inputs too, which no output may replace.
std::vector<std::string> list_files(std::span<const std::string> arguments);

/// The part of expand_sources() that comes from `@LIST` arguments.
std::vector<ShardName> listed_names(std::span<const std::string> arguments);

/// The inverse of ShardName::text(), for the entries of a result. Nothing is expanded or reordered.
std::vector<ShardName> parse_stored_names(std::span<const std::string> entries);

}  // namespace knn
