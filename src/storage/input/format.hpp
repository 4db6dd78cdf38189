#pragma once

// What a file format provides. format.cpp is the only place that lists the formats.

#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "storage/file/file.hpp"
#include "storage/input/label_shard.hpp"
#include "storage/input/listing.hpp"
#include "storage/input/shard.hpp"

namespace knn {

/// Bad input throws InputError.
class Format {
public:
    virtual ~Format() = default;

    /// If so, a source needs a DATASET. In other formats it can only name columns.
    [[nodiscard]] virtual bool has_datasets() const { return false; }
    /// In any order.
    [[nodiscard]] virtual std::vector<Candidate> candidates(const std::string& /*path*/) const { return {}; }

    /// Describes the shard, and throws unless every row can be read truly.
    [[nodiscard]] virtual Shard probe(const ShardName& name, const ReadOptions& options) const = 0;

    /// What the chosen columns measure, such as genes, where the file lists that beside a matrix.
    [[nodiscard]] virtual std::vector<std::string> variable_names(const ShardName& /*name*/,
                                                                  const ReadOptions& /*options*/) const {
        return {};
    }

    [[nodiscard]] virtual LabelShard open_labels(const ShardName& name,
                                                 const LabelOptions& /*options*/) const {
        return stored_labels(probe(name, {}));
    }
};

/// Judges by content where the format has a signature, and otherwise by extension.
const Format& format_of(const std::string& path);

/// The format of a file in a folder, as a word for messages. Empty if it is no shard.
std::string shard_family(const std::string& path);

/// Whether it is a result, a report or a file of predictions, or any other file that we wrote from a result
/// and that holds no points.
bool is_our_output(const std::string& path);

/// In lower case, with its dot.
std::string extension_of(const std::string& path);

/// Names a format that people may try and that is not read, with the way out. Empty for any other file.
std::optional<InputError> foreign_format(const InputFile& file);

/// The file lacks the dataset. Both list the candidates: for points, and for labels.
InputError no_such_dataset(const ShardName& name);
InputError no_such_labels(const ShardName& name);

InputError sparse_matrix(const ShardName& name);

}  // namespace knn
