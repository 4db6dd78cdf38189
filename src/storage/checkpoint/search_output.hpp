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
class SearchOutput final : public ResultSink, public CheckpointStore {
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

    /// For the next save().
    void set_inputs(InputRecord inputs) { inputs_ = std::move(inputs); }

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;
    void merge_stored(RowRange queries, std::span<Neighbor> lists) const override;
    void read_limits(RowRange queries, std::span<Neighbor> limits) const override;
    void save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) override;

    /// Renames the result to OUT, and then removes the checkpoint.
    void commit(const InputDigests& digests, int threads);

private:
    /// Runs a step that may find that the checkpoint cannot be continued.
    void try_to_resume(const std::function<void()>& step);
    void open_checkpoint();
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
