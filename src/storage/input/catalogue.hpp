#pragma once

// One side's shards as one table. The steps are separate so that ranks can share them:
//
//   names  = list_shards(arguments, side)        on one rank (listing.hpp)
//   shard  = probe_shard(names[i], options)      each on any rank; encode() carries names and shards
//   Catalogue catalogue(shards, options)         on every rank
//   check_distinct(catalogue)                    on one rank
//   check_complete(catalogue, arguments)         on one rank, before a search
//   check_columns(train, queries)                on one rank, before a search
//   ShardSource source(catalogue)                shard_source.hpp
//
// Bad input throws InputError.

#include <span>
#include <string>
#include <vector>

#include "storage/shard/shard.hpp"

namespace knn {

/// Opens one shard, checks that all of it can be read, and closes it. Of a binary format, it reads
/// only what find_blank_rows() does.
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
    [[nodiscard]] ElementType type() const {
        return holds_bits_ && type_ == ElementType::int8 ? ElementType::uint8 : type_;
    }

    /// Says that the values are counted bit by bit. Those of int8 then travel unchanged, as uint8.
    void take_as_bits() { holds_bits_ = true; }
    [[nodiscard]] bool holds_bits() const { return holds_bits_; }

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
    bool holds_bits_ = false;
    std::vector<std::string> warnings_;
};

/// Refuses rows that the shards reach twice, by any link or virtual dataset. It looks up every file once.
void check_distinct(const Catalogue& catalogue);

/// Signs that the table is only part of what was meant, each a message: a file that is absent from an evident
/// numbering, unless `@LIST` among the SOURCE arguments says that it is meant; and each Shard::omission.
std::vector<std::string> find_omissions(const Catalogue& catalogue, std::span<const std::string> arguments);

/// Refuses the first of those, but for what allow_unwritten excuses. Returns a warning of that.
std::vector<std::string> check_complete(const Catalogue& catalogue, std::span<const std::string> arguments);

/// Refuses columns that do not mean the same in every shard of both sides, which may be one.
void check_columns(const Catalogue& train, const Catalogue& queries);

/// Probes and checks every shard in this process.
Catalogue open_catalogue(std::span<const ShardName> names, const ReadOptions& options);

}  // namespace knn
