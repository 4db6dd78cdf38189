#pragma once

#include <optional>

#include "cli/commands.hpp"
#include "cli/groups.hpp"
#include "storage/input/shard_source.hpp"

namespace knn::cli {

/// All that a search reads, opened and checked against its question, and the header of its result.
class JobInputs {
public:
    /// Collective. It needs no device. Throws AgreedError.
    JobInputs(const Context& context, const JobOptions& options);

    [[nodiscard]] const ShardSource& train() const { return train_; }
    /// The same object, in a self-join.
    [[nodiscard]] const ShardSource& queries() const { return query_ ? *query_ : train_; }
    [[nodiscard]] const SharedGroups& groups() const { return *groups_; }
    /// With its fingerprint. Only rank 0's has the other inputs.
    [[nodiscard]] const ResultHeader& header() const { return header_; }

    /// On rank 0: every file that no output may replace.
    [[nodiscard]] std::vector<std::string> files() const;
    /// The opening lines: the two tables, and what is asked of them.
    void announce(const Console& console) const;

private:
    void choose_box(const Group& group, const JobOptions& options);
    void read_groups(const Group& group, const JobOptions& options);
    void take_fingerprint(const Group& group);

    ShardSource train_;
    std::optional<ShardSource> query_;
    ResultHeader header_;
    /// As Question::box, by the header of the first training shard.
    std::vector<double> snapshot_box_;
    std::optional<SharedGroups> groups_;
};

}  // namespace knn::cli
