#pragma once

// From SOURCE arguments to shard names: the first step towards a catalogue (catalogue.hpp).
// Every function throws InputError.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/validate.hpp"
#include "storage/input/shard.hpp"

namespace knn {

/// Something in a file that a DATASET could name.
struct Candidate {
    enum class Kind {
        matrix,  ///< 2-D and numeric
        table,   ///< records, or a pandas frame
        group,   ///< of datasets that can serve as columns
        column,  ///< 1-D or text: labels, but no points
        sparse,
        other,     ///< numbers of more than two dimensions
        unopened,  ///< `stored_type` says why
    };

    std::string dataset;
    int64_t rows = 0;
    int64_t columns = 0;
    std::string stored_type;
    Kind kind = Kind::matrix;
    std::vector<std::string> names;  ///< of its columns
};

/// No DATASET was given, and the file has several candidates but no default, or one that cannot be
/// opened. The message lists them.
class AmbiguousDataset : public InputError {
public:
    AmbiguousDataset(const std::string& message, std::string path)
        : InputError(message), path_(std::move(path)) {}

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    std::string path_;
};

/// Expands files, folders, globs and lists into at least one name. A dataset not given stays empty.
std::vector<ShardName> expand_sources(std::span<const std::string> arguments);

/// Gives one dataset to the names that need one and have none: choose(path) of the first of them.
void fill_datasets(std::vector<ShardName>& names,
                   const std::function<std::string(const std::string&)>& choose);

/// The file's only 2-D numeric dataset, or its only table with the named columns; else the side's usual one.
std::string default_dataset(const std::string& path, Side side, const ColumnChoice& columns);

/// expand_sources(), with the default dataset filled in.
std::vector<ShardName> list_shards(std::span<const std::string> arguments, Side side,
                                   const ColumnChoice& columns = {});
std::vector<ShardName> list_label_shards(std::span<const std::string> arguments);

/// A file's 2-D numeric datasets and then its tables, each in natural order.
std::vector<Candidate> list_candidates(const std::string& path);

/// The files that `@LIST` arguments name. They are inputs too, which no output may replace.
std::vector<std::string> list_files(std::span<const std::string> arguments);

/// The part of expand_sources() that comes from `@LIST` arguments.
std::vector<ShardName> listed_names(std::span<const std::string> arguments);

/// The inverse of ShardName::text(), for the entries of a result. Nothing is expanded or reordered.
std::vector<ShardName> parse_stored_names(std::span<const std::string> entries);

}  // namespace knn
