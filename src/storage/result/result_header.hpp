#pragma once

// Everything in a result file but its arrays. docs/results.md describes the format.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "core/goal.hpp"
#include "core/validate.hpp"
#include "storage/input/catalogue.hpp"

namespace knn {

/// The latest. A result has the earliest that describes it.
inline constexpr int64_t result_format_version = 2;

// The words for these in a result, in the order of their enumerators.
inline constexpr std::array<std::string_view, 4> aim_names{"nearest", "within", "counts", "components"};
inline constexpr std::array<std::string_view, 3> grouping_names{"any", "same", "other"};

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

/// Where the labels of a grouped question came from.
struct GroupSources {
    /// SOURCE arguments with absolute paths. A self-join has none for its queries.
    std::vector<std::string> train;
    std::vector<std::string> query;
    /// Of which rows and queries share a label.
    std::string digest;

    bool operator==(const GroupSources&) const = default;
};

/// One of the datasets that hold the answer. Each value takes 8 bytes.
struct ResultArray {
    const char* name;
    std::vector<int64_t> shape;
    bool is_real = false;

    [[nodiscard]] int64_t row_values() const { return shape.size() > 1 ? shape[1] : 1; }
    [[nodiscard]] int64_t values() const { return shape[0] * row_values(); }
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
    /// The lists of sources, the files of groups and the file of options that the search read.
    std::vector<std::string> other_inputs;
    Goal goal;
    GroupSources groups;
    /// Known once the search has ended.
    Skipped skipped;
    /// In all the lists of Aim::pairs, once they have been counted.
    std::optional<int64_t> entries;
    /// Only where they are not those of `read_options`.
    std::optional<ColumnChoice> query_columns;

    [[nodiscard]] ReadOptions options_of(Side side) const {
        ReadOptions options = read_options;
        if (side != Side::train && query_columns) options.columns = *query_columns;
        return options;
    }

    [[nodiscard]] RowRange train_range() const {
        return train_rows.value_or(RowRange{0, train.total_rows()});
    }
    /// List i of the result belongs to query number query_range().begin + i.
    [[nodiscard]] RowRange query_range() const {
        return query_rows.value_or(RowRange{0, (query ? *query : train).total_rows()});
    }
    /// Whether the queries are other than exactly the training rows that were used.
    [[nodiscard]] bool has_own_queries() const { return query || query_range() != train_range(); }
    /// The number of lists.
    [[nodiscard]] int64_t queries() const { return query_range().size(); }

    /// The entries that are stored of each list of the nearest.
    [[nodiscard]] int64_t list_length() const { return goal.kth_only ? 1 : question.k; }
    /// Whether a query may have fewer than k neighbours.
    [[nodiscard]] bool may_be_short() const {
        return question.radius || question.grouping != Grouping::any || goal.skip_invalid;
    }
    [[nodiscard]] int64_t format_version() const {
        return may_be_short() || goal.kth_only || query_columns ? 2 : 1;
    }

    /// Any array of counts, components or offsets comes first, and any /neighbors and /distances last.
    [[nodiscard]] std::vector<ResultArray> arrays() const;
};

}  // namespace knn
