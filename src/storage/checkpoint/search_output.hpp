#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "storage/checkpoint/checkpoint.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/result/result_writer.hpp"

namespace knn {

struct OutputOptions {
    bool overwrite = false;
    bool resume = false;
    /// Only the checks are made, and no file is touched.
    bool dry_run = false;
    /// Optional. Called often while the finished lists are read back; it may throw to give up.
    std::function<void()> poll;
};

/// OUT, OUT.partial and OUT.checkpoint of one search, in one process, and the rules for which of them may be
/// replaced. The two work files outlive it if, and only if, there is a checkpoint.
class SearchOutput final : public ResultSink, public CheckpointStore, public AnswerStore {
public:
    /// `header` has a fingerprint, and `inputs` is as in output_path.hpp.
    SearchOutput(std::string out, ResultHeader header, OutputOptions options,
                 std::span<const std::string> inputs);

    // The caller takes these steps in order, and compares the inputs between them. A `change` says how the
    // inputs differ from those that the step before returned, or is empty. A refusal is an InputError, and
    // changes no file.

    /// Where it was asked to resume and OUT answers this question: what OUT was computed from.
    [[nodiscard]] std::optional<InputDigests> finished_inputs() const;
    /// Leaves OUT as it is. Nothing else may then be called.
    void accept_finished() const;
    /// Locks the work files. Where there is a checkpoint to continue, returns what that was computed from.
    std::optional<InputRecord> claim(const std::string& change);
    /// Continues the checkpoint, or starts afresh.
    void begin(const std::string& change);

    /// Why a checkpoint was not continued although that was asked for. Empty if none was discarded.
    [[nodiscard]] const std::string& discarded() const { return discarded_; }

    /// What the checkpoint has yet to do; nothing if there is none.
    [[nodiscard]] std::span<const WorkItem> work_left() const;
    /// The same for a loop over blocks.
    [[nodiscard]] Front front() const;

    /// For the next save().
    void set_inputs(InputRecord inputs) { inputs_ = std::move(inputs); }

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

    /// Throws Error unless the disk has room for a result whose lists have so many entries. `about` says that
    /// their number is an estimate.
    void check_room(int64_t entries, bool about) const;

    [[nodiscard]] int64_t bytes_written() const { return writer_->bytes_written(); }

    /// Renames the result to OUT, and then removes the checkpoint.
    void commit(const InputDigests& digests, int threads, Skipped skipped = {});
    /// With what only the search could tell: its entries, and what it skipped.
    [[nodiscard]] const ResultHeader& committed_header() const { return writer_->header(); }

private:
    /// Runs a step that may find that the checkpoint cannot be continued.
    void try_to_resume(const std::function<void()>& step);
    void open_checkpoint();
    /// `write` makes the new one.
    void replace_checkpoint(const std::function<std::unique_ptr<Checkpoint>(const std::string& path)>& write);
    void remove_checkpoint() const;

    std::string out_;
    ResultHeader header_;
    OutputOptions options_;
    std::string discarded_;
    InputRecord inputs_;
    /// From claim() to begin().
    std::shared_ptr<PartialFile> file_;
    std::unique_ptr<Checkpoint> checkpoint_;
    std::optional<ResultWriter> writer_;
};

}  // namespace knn
