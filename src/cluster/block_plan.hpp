#pragma once

// How a loop over blocks of queries divides the ranks' work and memory. blocks.hpp runs it.

#include "cluster/search.hpp"
#include "core/goal.hpp"

namespace knn {

/// Whether it is more than search() answers.
bool needs_blocks(const Question& question, const Goal& goal);

/// The same on every rank, and check_question() accepts it. Components are of a self-join of one range.
struct Job {
    const RowSource& train;
    const RowSource& queries;
    RowSelection selection;
    Question question;
    Goal goal;
    /// Of all selected rows, if the question is grouped. In a self-join they may be one object.
    const GroupCodes& train_groups;
    const GroupCodes& query_groups;

    [[nodiscard]] RowRange train_rows() const { return selection.train_rows(train); }
    [[nodiscard]] RowRange query_rows() const { return selection.query_rows(queries); }
    [[nodiscard]] Pairs pairs() const { return Pairs{train_rows().size()} * query_rows().size(); }
};

/// One rank's.
struct BlockPlan {
    RowRange part;
    /// The part is read into memory once. Otherwise the engine reads it, as often as it must.
    bool holds_part = false;
    int reader_threads = 1;
    /// What is left for the engine.
    Budget budget;

    // The rest is the same on every rank.

    Split split = Split::train;
    /// Over all ranks.
    int64_t first_block_rows = 1;
    int64_t most_block_rows = 1;
    /// The clock has no say in their size.
    bool is_block_fixed = false;
    /// In the lists of any length that are held at once.
    int64_t most_entries = 1;
    std::optional<int64_t> chunk_rows;
    std::optional<Method> method;
};

/// Collective. It reads no row. Throws AgreedError, naming a budget that works, if a rank's is too small.
BlockPlan plan_blocks(const Group& group, const Backend& backend, const Job& job, const Budget& budget,
                      const PlanOverrides& overrides);

/// Sizes blocks by the clock. A stop loses the block in hand, and a checkpoint waits for it. But every block
/// has a cost that does not depend on its size, which is a pass over the rows where those are streamed.
class BlockPace {
public:
    BlockPace(const BlockPlan& plan, double checkpoint_seconds)
        : rows_(plan.first_block_rows),
          most_rows_(plan.most_block_rows),
          is_fixed_(plan.is_block_fixed),
          checkpoint_seconds_(checkpoint_seconds) {}

    /// The next block, out of the queries that are left.
    [[nodiscard]] RowRange next(RowRange left) const;
    void took(int64_t rows, double seconds);
    /// What the next block should take.
    [[nodiscard]] double expected_seconds() const { return expected_seconds_; }

private:
    int64_t rows_;
    int64_t most_rows_;
    bool is_fixed_;
    double checkpoint_seconds_;
    /// No fixed cost is greater.
    double quickest_seconds_ = std::numeric_limits<double>::infinity();
    double expected_seconds_ = 0;
};

}  // namespace knn
