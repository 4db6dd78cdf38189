#pragma once

#include "cluster/comm/group.hpp"
#include "storage/checkpoint/search_output.hpp"

namespace knn::cli {

/// A search's files, as every rank sees them. Wherever the file system makes it safe, *owners write*: each
/// rank puts what it has found into the result and the checkpoint itself. Elsewhere rank 0 writes all.
class SharedOutput final : public ResultSink, public CheckpointStore, public AnswerStore {
public:
    /// Collective. Only rank 0 has an output, at `path`, which has begun and must outlive it. In a dry run it
    /// only says who would write.
    SharedOutput(const Group& group, const std::string& path, const ResultHeader& header,
                 SearchOutput* output, bool is_dry_run = false);

    [[nodiscard]] bool owners_write() const { return writers_.size() > 1; }
    /// By this rank, to the result's arrays.
    [[nodiscard]] int64_t bytes_written() const { return arrays_ != nullptr ? arrays_->bytes_written() : 0; }

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;
    void merge_stored(RowRange queries, std::span<Neighbor> lists) const override;
    void read_limits(RowRange queries, std::span<Neighbor> limits) const override;
    void save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) override;

    void write_numbers(int64_t first, std::span<const int64_t> numbers, int threads) override;
    void read_numbers(int64_t first, std::span<int64_t> numbers) const override;
    void write_entries(int64_t first, std::span<const int64_t> rows, std::span<const double> distances,
                       int threads) override;
    void make_room(const Front& front) override;
    void save(const Front& front, std::span<const int64_t> parents) override;
    void read_parents(std::span<int64_t> parents) const override;

    /// Collective. The writers read the result back, and rank 0 gives it its name.
    void commit(const InputDigests& digests, int threads, Skipped skipped);

private:
    // These are collective among the writers.

    /// Runs `work` on them, and agrees on its errors with all ranks.
    void as_writers(const std::function<void()>& work) const;
    /// The others open rank 0's checkpoint, if it has one.
    void join_checkpoint();
    /// Afterwards all that was written is on disk, and in rank 0's tally.
    void pool();
    void save(CheckpointHeader progress, std::span<const std::byte> own_share);

    [[nodiscard]] const Checkpoint& checkpoint() const {
        return output_ != nullptr ? *output_->checkpoint() : *joined_checkpoint_;
    }

    const Group& group_;
    /// All ranks, or each alone.
    Group writers_;
    SearchOutput* output_;
    std::optional<ArrayWriter> joined_arrays_;
    std::optional<Checkpoint> joined_checkpoint_;
    /// Null on a rank that does not write.
    ArrayWriter* arrays_ = nullptr;
};

}  // namespace knn::cli
