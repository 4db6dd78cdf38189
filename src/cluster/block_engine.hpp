#pragma once

#include <atomic>

#include "cluster/block_plan.hpp"
#include "cluster/spread_engine.hpp"
#include "core/buffer.hpp"

namespace knn {

/// Puts a job's question to an engine, for one block of queries at a time, of which each rank asks its even
/// share. Queries are numbered as the rows of the result are, and training rows as in their table. Every call
/// is collective, throws AgreedError, and gives each rank the answers to its own share.
class BlockEngine {
public:
    /// `progress` gets the share of a call that is done, a few times a second, and may throw Error. The other
    /// arguments must outlive it.
    BlockEngine(const Group& group, Backend& backend, const Job& job, const BlockPlan& plan,
                std::function<void(double)> progress);

    [[nodiscard]] RowRange own_share(RowRange block) const {
        return even_part(block, group_.size(), group_.rank());
    }
    /// With buckets: these are asked next, in turn, and all the same question.
    void expect(std::span<const RowRange> blocks);

    [[nodiscard]] Neighbors nearest(RowRange block);
    /// For the goal's radii, or else for the question's.
    [[nodiscard]] std::vector<int64_t> count(RowRange block);
    /// Its offsets count from the share's first entry.
    [[nodiscard]] Ragged within(RowRange block);
    /// Part of one list, which is rank 0's share. The page is turned on every rank.
    [[nodiscard]] Ragged within(int64_t query, Page& page);
    /// As Engine::connect(), with the first selected row as 0.
    void connect(RowRange block, std::span<int64_t> parents);
    /// With buckets: all components. Labels are numbers in the table, and `rows` are of the result.
    void label(const std::function<void(RowRange rows, std::span<const int64_t> labels)>& use);

    /// About how many entries all the lists have, going by a sample of the queries. On every rank.
    [[nodiscard]] int64_t estimate_entries();

    // On every rank.
    [[nodiscard]] int64_t skipped_rows() const;
    /// In the last block.
    [[nodiscard]] int64_t skipped_queries() const {
        return group_.reduce(Reduction::sum, last_.skipped_queries);
    }

    /// This rank's share of the calls so far.
    [[nodiscard]] const SearchReport& report() const { return report_; }

private:
    /// Runs a call of the engine, which is itself collective only where it spans the ranks.
    void together(const std::function<void()>& call) const;
    void report_progress(double share);
    void read(const RowSource& source, RowRange rows, std::byte* out) const;
    /// Runs a call with these options, and adds to the report.
    void record(const std::function<void(const SearchOptions&)>& call);
    /// `queries` are this rank's. `first_row` is as in Asking.
    void ask(const Rows& queries, std::optional<int64_t> first_row,
             const std::function<int64_t(int64_t)>& number, const std::function<void(const Asking&)>& call);
    void ask(RowRange own, const std::function<void(const Asking&)>& call);
    /// These rows of a table, which are read when they are wanted.
    [[nodiscard]] Rows streamed(const RowSource& source, RowRange rows, const GroupCodes& groups) const;
    /// From numbers among the selected rows to those in the table.
    void renumber(std::span<int64_t> rows) const;

    const Group& group_;
    const Job& job_;
    const BlockPlan& plan_;
    std::function<void(double)> progress_;
    /// `progress` has thrown, and so do reads, on whichever thread.
    std::atomic<bool> is_abandoned_ = false;
    Statistics last_;
    SearchReport report_;
    AlignedArray<std::byte> part_;
    std::unique_ptr<SpreadEngine> engine_;
};

}  // namespace knn
