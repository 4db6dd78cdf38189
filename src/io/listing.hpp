#pragma once

// From SOURCE arguments to shard names: the first step towards a catalogue (catalogue.hpp).
// Every function throws InputError.

#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/validate.hpp"
#include "io/shard.hpp"

namespace knn {

/// A dataset that could be searched.
struct Candidate {
    std::string dataset;
    int64_t rows = 0;
    int64_t columns = 0;
    std::string stored_type;
};

/// No DATASET was given, and the file has several candidates but no default. The message lists them.
class AmbiguousDataset : public InputError {
public:
    AmbiguousDataset(const std::string& message, std::string path)
        : InputError(message), path_(std::move(path)) {}

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    std::string path_;
};

/// Expands files, globs and lists into at least one name. Opens no shard: a dataset not given stays empty.
std::vector<ShardName> expand_sources(std::span<const std::string> arguments);

/// expand_sources(), then gives the default dataset to the names that have none. Opens at most one shard.
std::vector<ShardName> list_shards(std::span<const std::string> arguments, Side side);

/// The 2-D numeric datasets of a file, in natural order.
std::vector<Candidate> list_candidates(const std::string& path);

/// The files that `@LIST` arguments name. They are inputs too, which no output may replace.
std::vector<std::string> list_files(std::span<const std::string> arguments);

/// The inverse of ShardName::text(), for the entries of a result. Nothing is expanded or reordered.
std::vector<ShardName> parse_stored_names(std::span<const std::string> entries);

}  // namespace knn
