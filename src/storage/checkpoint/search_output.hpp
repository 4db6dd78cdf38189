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

/// OUT, OUT.partial and OUT.checkpoint of one search, in the process that owns them, and the rules for which
/// of them may be replaced. The two work files outlive it if, and only if, there is a checkpoint.
class SearchOutput {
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

    /// From begin() on, except in a dry run.
    [[nodiscard]] ResultWriter& writer() { return *writer_; }
    /// The latest, or null.
    [[nodiscard]] const Checkpoint* checkpoint() const { return checkpoint_.get(); }

    /// For the next checkpoint.
    void set_inputs(InputRecord inputs) { inputs_ = std::move(inputs); }
    /// Begins one, once the writer has the tally of all that is finished. `progress` has only its work, or
    /// its front and its parents.
    [[nodiscard]] std::unique_ptr<CheckpointDraft> draft(CheckpointHeader progress);
    /// As CheckpointDraft::finish().
    void save(CheckpointDraft& draft, CheckedBytes written);

    /// As in AnswerStore.
    void make_room(const Front& front);

    /// Throws Error unless the disk has room for a result whose lists have so many entries. `about` says that
    /// their number is an estimate.
    void check_room(int64_t entries, bool about) const;

    /// As ResultWriter::commit(), and then removes the checkpoint.
    void commit(const InputDigests& digests, Skipped skipped, uint64_t stored);
    /// With what only the search could tell: its entries, and what it skipped.
    [[nodiscard]] const ResultHeader& committed_header() const { return writer_->header(); }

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
