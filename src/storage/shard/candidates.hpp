#pragma once

// Chooses among the datasets of a file. `all` is what the file offers, in any order.

#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/validate.hpp"
#include "storage/shard/field.hpp"
#include "storage/shard/read_options.hpp"
#include "storage/shard/shard_name.hpp"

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

using Candidates = std::vector<Candidate>;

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

/// An array of this shape, whose cells are one field without a name, or records.
Candidate array_candidate(const std::string& dataset, std::span<const int64_t> shape,
                          const std::vector<Field>& fields);

/// The 2-D numeric datasets, the sparse matrices and then the tables, each in natural order.
Candidates usable_candidates(const Candidates& all);

/// The only 2-D numeric dataset, or the only table with the named columns; else the side's usual one. Throws
/// InputError if there is no such choice.
std::string choose_dataset(const std::string& path, const Candidates& all, Side side,
                           const ColumnChoice& columns);
/// Likewise, the only dataset that can hold labels.
std::string choose_labels(const std::string& path, const Candidates& all);

/// The file lacks the dataset. Both list the candidates: for points, and for labels.
InputError no_such_dataset(const ShardName& name, const Candidates& all);
InputError no_such_labels(const ShardName& name, const Candidates& all);

/// For one that is stored in a way that is not read.
InputError sparse_matrix(const ShardName& name);

}  // namespace knn
