#pragma once

// How a loop over blocks of queries divides the ranks' work and memory. blocks.hpp runs it.

#include "cluster/buckets/sizes.hpp"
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
    /// Where buckets wait that do not fit in memory.
    std::string scratch_folder = ".";

    [[nodiscard]] RowRange train_rows() const { return selection.train_rows(train); }
    [[nodiscard]] RowRange query_rows() const { return selection.query_rows(queries); }
    /// What every rank holds of the groups.
    [[nodiscard]] int64_t group_bytes() const;
    [[nodiscard]] Pairs pairs() const { return Pairs{train_rows().size()} * query_rows().size(); }
};

/// For BlockPlan::most_entries. More would save nothing, unless each block has to read the training rows
/// again.
inline constexpr int64_t most_held_entries = int64_t{1} << 24;

/// One rank's.
struct BlockPlan {
    RowRange part;
    /// The part is read into memory once. Otherwise the engine reads it, as often as it must.
    bool holds_part = false;
    int reader_threads = 1;
    /// What is left for the engine.
    Budget budget;
    /// Either every rank has them, or none.
    std::optional<BucketSizes> buckets;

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

    /// A *stage* is the blocks that are answered at once. It is one, unless a rank has several buckets.
    int64_t stage_blocks = 1;
    /// Then what a stage takes besides its queries, by the forecast, and the queries that take as long.
    double stage_seconds = 0;
    double stage_queries = 0;
};

/// As back ends see the job's rows and question.
Shape shape_of(const Job& job);

/// The start of a rank's plan: what `memory_bytes` leave for its readers, its blocks and its engine. Empty if
/// they are too few.
std::optional<BlockPlan> allot_blocks(const Job& job, const Budget& budget, int64_t memory_bytes, int ranks,
                                      bool owners_write);

/// Collective. It reads no row. Throws AgreedError, naming a budget that works, if a rank's is too small.
BlockPlan plan_blocks(const Group& group, const Backend& backend, const Job& job, const Budget& budget,
                      const PlanOverrides& overrides);

/// Collective. The same with buckets, if the forecast makes them quickest. They save no checkpoint on the way
/// to components, and so are not used for those where that would take longer than the interval. It reads a
/// sample.
std::optional<BlockPlan> plan_buckets(const Group& group, const Backend& backend, const Job& job,
                                      const Budget& budget, const PlanOverrides& overrides,
                                      double checkpoint_seconds);

/// Sizes stages by the clock. A stop loses the one in hand, and a checkpoint waits for it. But every stage
/// has a cost that does not depend on its size, which is a pass over the rows where those are streamed.
class BlockPace {
public:
    BlockPace(const BlockPlan& plan, double checkpoint_seconds);

    /// The next stage, out of the queries that are left.
    [[nodiscard]] RowRange next(RowRange left) const;
    void took(int64_t rows, double seconds);
    /// What the next stage should take.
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
