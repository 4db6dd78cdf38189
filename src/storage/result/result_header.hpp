#pragma once

// Everything in a result file but the lists. docs/results.md describes the format.

#include <optional>
#include <string>
#include <vector>

#include "core/question.hpp"
#include "storage/input/catalogue.hpp"

namespace knn {

inline constexpr int64_t result_format_version = 1;

/// One entry a shard.
struct ShardTable {
    std::vector<std::string> files;  ///< ShardName::text(); parse_stored_names() reads them
    std::vector<int64_t> first_row;
    std::vector<int64_t> rows;

    [[nodiscard]] int64_t total_rows() const { return rows.empty() ? 0 : first_row.back() + rows.back(); }
    bool operator==(const ShardTable&) const = default;
};

ShardTable shard_table(const Catalogue& catalogue);

/// What a finished search knows of the values that it read. All is empty in a result that has no such record.
struct InputDigests {
    /// DigestedSource::text() of each side.
    std::string train;
    std::string query;
    /// stamp_text() of the files.
    std::string stamps;
};

struct ResultHeader {
    Question question;
    ReadOptions read_options;
    std::string knn_mpi_version;
    ShardTable train;
    std::optional<ShardTable> query;  ///< absent when the training rows are the queries
    /// Where the search used only a part of a side. Row numbers stay those of the whole table.
    std::optional<RowRange> train_rows;
    std::optional<RowRange> query_rows;
    /// Tells this search from any with another answer. Empty if the result has none.
    std::string fingerprint;
    InputDigests digests;
    /// The lists of sources and the file of options that the search read.
    std::vector<std::string> other_inputs;

    [[nodiscard]] RowRange train_range() const {
        return train_rows.value_or(RowRange{0, train.total_rows()});
    }
    /// List i of the result belongs to query number query_range().begin + i.
    [[nodiscard]] RowRange query_range() const {
        return query_rows.value_or(RowRange{0, (query ? *query : train).total_rows()});
    }
    /// The number of lists.
    [[nodiscard]] int64_t queries() const { return query_range().size(); }
};

}  // namespace knn
