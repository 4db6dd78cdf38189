#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "io/result_writer.hpp"
#include "io/resume/checkpoint.hpp"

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
    /// `header` has a fingerprint, and `inputs` is as in output_path.hpp. A refusal is an InputError, and
    /// changes no file.
    SearchOutput(std::string out, const ResultHeader& header, const OutputOptions& options,
                 std::span<const std::string> inputs);

    /// It was asked to resume, and OUT is the result of this very search. Nothing else may then be called.
    [[nodiscard]] bool is_finished() const { return is_finished_; }
    /// What the checkpoint has yet to do; nothing if there is none.
    [[nodiscard]] std::span<const WorkItem> work_left() const;
    [[nodiscard]] std::vector<std::string> warnings() const;

    void write(RowRange queries, std::span<const Neighbor> lists, int threads) override;
    void merge_stored(RowRange queries, std::span<Neighbor> lists) const override;
    void read_limits(RowRange queries, std::span<Neighbor> limits) const override;
    void save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) override;

    /// Renames the result to OUT, and then removes the checkpoint.
    void commit();

private:
    [[nodiscard]] bool settle_if_finished(const OutputOptions& options) const;
    void open_checkpoint(const ResultHeader& header);
    void remove_checkpoint() const;

    std::string out_;
    std::string fingerprint_;
    int64_t k_;
    bool is_finished_ = false;
    std::unique_ptr<Checkpoint> checkpoint_;
    std::optional<ResultWriter> writer_;
};

}  // namespace knn
