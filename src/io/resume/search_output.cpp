#include "io/resume/search_output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "io/output_path.hpp"
#include "io/partial_file.hpp"
#include "io/result_reader.hpp"
#include "io/resume/fingerprint.hpp"

namespace knn {
namespace {

bool is_result_of(const std::string& path, const std::string& fingerprint) {
    try {
        return is_file(path) && ResultReader(path).header().fingerprint == fingerprint;
    } catch (const InputError&) {
        return false;
    }
}

bool is_checkpoint_of(const std::string& path, const std::string& fingerprint) {
    try {
        return is_file(path) && Checkpoint(path).header().fingerprint == fingerprint;
    } catch (const InputError&) {
        return false;
    }
}

std::vector<RowRange> finished_queries(std::span<const WorkItem> work, int64_t queries) {
    std::vector<RowRange> finished{{0, queries}};
    for (const WorkItem& item : work) {
        finished.back().end = item.queries.begin;
        finished.push_back({item.queries.end, queries});
    }
    return finished;
}

bool fits(const CheckpointHeader& saved, const ResultHeader& header) {
    const RowRange train = header.train_range();
    for (const WorkItem& item : saved.work) {
        if (item.rows_left.front().begin < train.begin || item.rows_left.back().end > train.end) return false;
        if (!item.has_lists && item.rows_left != std::vector{train}) return false;
    }
    return saved.k == header.question.k && saved.work.back().queries.end <= header.queries();
}

}  // namespace

SearchOutput::SearchOutput(std::string out, const ResultHeader& header, const OutputOptions& options,
                           std::span<const std::string> inputs)
    : out_(std::move(out)), fingerprint_(header.fingerprint), k_(header.question.k) {
    const std::string checkpoint = checkpoint_path(out_);
    const std::string partial = partial_path(out_);
    check_output_path(out_, true, inputs);
    check_output_path(checkpoint, true, inputs);
    is_finished_ = options.resume && settle_if_finished(options);
    if (is_finished_) return;

    // A live search has a checkpoint too, so the lock is tried first. Until then, nothing seen is certain.
    std::unique_ptr<PartialFile> file;
    const bool has_partial = is_file(partial);
    // mpirun exits before the ranks that it killed are dead, and they give up their memory before their
    // locks.
    const std::chrono::seconds patience(options.resume ? 2 : 0);
    if (!options.dry_run) file = std::make_unique<PartialFile>(out_, options.overwrite, patience);
    const bool has_checkpoint = is_file(checkpoint);
    if (file) file->keep(has_checkpoint && has_partial);

    if (has_checkpoint && !options.resume && !options.overwrite) {
        throw InputError(fmt::format(
            "{} holds a stopped search. Pass --resume to continue it, or --overwrite to discard it.",
            checkpoint));
    }
    if (has_checkpoint && options.resume) {
        open_checkpoint(header);
        if (!has_partial)
            throw resume_refusal(fmt::format("{} is gone, and {} needs it", partial, checkpoint));
    }
    check_output_path(out_, options.overwrite, inputs);
    check_free_space(out_, result_file_bytes(header));
    if (!file) return;

    if (checkpoint_) {
        writer_.emplace(std::move(file), header, checkpoint_->header().partial,
                        finished_queries(work_left(), header.queries()), options.poll);
        return;
    }
    // In this order, so that no checkpoint ever claims lists that have been wiped.
    remove_checkpoint();
    file->keep(false);
    writer_.emplace(std::move(file), header);
}

bool SearchOutput::settle_if_finished(const OutputOptions& options) const {
    if (!is_result_of(out_, fingerprint_)) return false;
    // Work files beside it belong to a search that is to replace it.
    if (is_file(partial_path(out_))) return !options.overwrite;
    // A kill can come between the rename of the result and the removal of its checkpoint.
    if (!options.dry_run && is_checkpoint_of(checkpoint_path(out_), fingerprint_)) remove_checkpoint();
    return true;
}

void SearchOutput::open_checkpoint(const ResultHeader& header) {
    const std::string path = checkpoint_path(out_);
    checkpoint_ = std::make_unique<Checkpoint>(path);
    const CheckpointHeader& saved = checkpoint_->header();
    if (saved.fingerprint != fingerprint_) {
        throw resume_refusal(fmt::format("{} belongs to another search: {}", path,
                                         describe_change(saved.fingerprint, fingerprint_)));
    }
    if (!fits(saved, header)) {
        throw resume_refusal(
            fmt::format("the checkpoint {} is damaged: it names rows that the search lacks", path));
    }
}

void SearchOutput::remove_checkpoint() const {
    const std::string path = checkpoint_path(out_);
    for (const std::string& name : {partial_path(path), path}) {
        if (::unlink(name.c_str()) == 0 || errno == ENOENT) continue;
        const int cause = errno;
        throw Error(fmt::format("Cannot remove {}: {}. Remove it yourself.", name, system_reason(cause)));
    }
}

std::span<const WorkItem> SearchOutput::work_left() const {
    return checkpoint_ ? checkpoint_->header().work : std::span<const WorkItem>();
}

std::vector<std::string> SearchOutput::warnings() const {
    return writer_ ? writer_->warnings() : std::vector<std::string>();
}

void SearchOutput::write(RowRange queries, std::span<const Neighbor> lists, int threads) {
    writer_->write(queries, lists, threads);
}

void SearchOutput::merge_stored(RowRange queries, std::span<Neighbor> lists) const {
    checkpoint_->merge_stored(queries, lists);
}

void SearchOutput::read_limits(RowRange queries, std::span<Neighbor> limits) const {
    checkpoint_->read_limits(queries, limits);
}

void SearchOutput::save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) {
    const std::string path = checkpoint_path(out_);
    CheckpointHeader header{fingerprint_, k_, writer_->flush(), {work.begin(), work.end()}};
    try {
        checkpoint_ = std::make_unique<Checkpoint>(path, std::move(header), first_lists, checkpoint_.get());
    } catch (...) {
        writer_->keep(is_file(path));
        throw;
    }
    writer_->keep(true);
}

void SearchOutput::commit() {
    writer_->commit();
    // NFS cannot remove a file that is open.
    checkpoint_.reset();
    remove_checkpoint();
}

}  // namespace knn
