#pragma once

// One side's shards as one table. The steps are separate so that ranks can share them:
//
//   names  = list_shards(arguments, side)        on one rank (listing.hpp)
//   shard  = probe_shard(names[i], options)      each on any rank; encode() carries names and shards
//   Catalogue catalogue(shards, options)         on every rank
//   check_distinct(catalogue)                    on one rank
//   ShardSource source(catalogue)                shard_source.hpp
//
// Bad input throws InputError.

#include <span>
#include <string>
#include <vector>

#include "io/shard.hpp"

namespace knn {

/// Opens one shard, checks that all of it can be read, and closes it. Reads no rows, except of CSV.
Shard probe_shard(const ShardName& name, const ReadOptions& options);

class Catalogue {
public:
    /// Takes the shards in the order of their names, and checks them against each other. It touches files
    /// only to explain a fault.
    Catalogue(std::vector<Shard> shards, ReadOptions options);

    [[nodiscard]] const std::vector<Shard>& shards() const { return shards_; }
    [[nodiscard]] const ReadOptions& options() const { return options_; }
    [[nodiscard]] int64_t rows() const { return first_rows_.back(); }
    [[nodiscard]] int64_t columns() const { return columns_; }
    /// The common_type() of the shards that have rows.
    [[nodiscard]] ElementType type() const { return type_; }

    /// A shard's row numbers in the table.
    [[nodiscard]] RowRange range_of(size_t shard) const {
        return {first_rows_[shard], first_rows_[shard + 1]};
    }
    /// The shard that holds a row of the table.
    [[nodiscard]] size_t shard_of(int64_t row) const;

    /// For one rank to print.
    [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }
    /// Every file that is read, virtual sources included.
    [[nodiscard]] std::vector<std::string> files() const;

private:
    std::vector<Shard> shards_;
    ReadOptions options_;
    std::vector<int64_t> first_rows_;
    int64_t columns_ = 0;
    ElementType type_ = ElementType::float32;
    std::vector<std::string> warnings_;
};

/// Refuses rows that the shards reach twice, by any link or virtual dataset. It looks up every file once.
void check_distinct(const Catalogue& catalogue);

/// Refuses two sides whose headings are in different orders.
void check_column_order(const Catalogue& train, const Catalogue& queries);

/// Probes and checks every shard in this process.
Catalogue open_catalogue(std::span<const ShardName> names, const ReadOptions& options);

}  // namespace knn
