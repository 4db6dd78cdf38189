#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cluster/comm/group.hpp"
#include "storage/checkpoint/checkpoint.hpp"
#include "storage/checkpoint/digest.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {

/// Makes sure that all the work in a result was done on one version of the inputs. Within a run the files'
/// stamps show that. Between runs they spare reading where they are the same, and digests decide where they
/// are not.
///
/// All but train() and queries() is collective, and throws AgreedError.
class KnownInputs {
public:
    /// The sources must outlive it. In a self-join they are one object.
    KnownInputs(const Group& group, const ShardSource& train, const ShardSource& queries,
                const ResultHeader& header, int threads);

    /// For the search to read.
    [[nodiscard]] const RowSource& train() const { return train_.rows; }
    [[nodiscard]] const RowSource& queries() const { return own_queries_ ? own_queries_->rows : train_.rows; }

    // These say what has changed since the file `path` recorded the inputs, or nothing. Rank 0 gives the
    // record.
    [[nodiscard]] std::string change_since(const std::string& path, const InputDigests& result);
    /// If nothing has, the record becomes part of this run's.
    [[nodiscard]] std::string change_since(const std::string& path, const InputRecord& checkpoint);

    /// For a checkpoint: every row that has been read.
    [[nodiscard]] InputRecord record();
    /// For the result.
    [[nodiscard]] InputDigests digests();

private:
    struct Table {
        Table(const ShardSource& source, RowRange used)
            : files(source), rows(source, used), known(rows.block_count()) {}

        const ShardSource& files;
        DigestedSource rows;
        /// The digest of each block, or 0. The same on every rank.
        std::vector<int64_t> known;
    };

    [[nodiscard]] std::vector<Table*> tables();
    /// Reads those of the `wanted` blocks that are not known. `may_stop` gives a stop signal its way.
    void learn(Table& table, const std::function<bool(int64_t block)>& wanted, bool may_stop);
    /// Pools the digests that ranks have, where 0 is none.
    void pool(Table& table, std::vector<int64_t> own);
    /// Learns every block that some rank has read from.
    void catch_up(Table& table);
    /// Call it after the reading that it is to vouch for.
    void check_files();
    [[nodiscard]] InputDigests read_all(bool may_stop);
    [[nodiscard]] std::string newer_than(const std::string& path);

    const Group& group_;
    int threads_;
    std::string stamps_;
    Table train_;
    std::optional<Table> own_queries_;
};

}  // namespace knn::cli
