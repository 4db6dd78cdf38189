#include "storage/checkpoint/search_output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>

#include "storage/checkpoint/fingerprint.hpp"
#include "storage/file/output_path.hpp"
#include "storage/result/result_reader.hpp"

namespace knn {
namespace {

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

SearchOutput::SearchOutput(std::string out, ResultHeader header, OutputOptions options,
                           std::span<const std::string> inputs)
    : out_(std::move(out)), header_(std::move(header)), options_(std::move(options)) {
    check_output_path(out_, true, inputs);
    check_extension(out_, ".h5");
    check_output_path(checkpoint_path(out_), true, inputs);
}

std::optional<InputDigests> SearchOutput::finished_inputs() const {
    // Work files beside it belong to a search that is to replace it.
    if (!options_.resume || !is_file(out_) || (options_.overwrite && is_file(partial_path(out_))))
        return std::nullopt;
    try {
        const ResultHeader stored = ResultReader(out_).header();
        if (stored.fingerprint == header_.fingerprint) return stored.digests;
    } catch (const InputError&) {
        // It is then a file like any other.
    }
    return std::nullopt;
}

void SearchOutput::accept_finished() const {
    // A kill can come between the rename of the result and the removal of its checkpoint.
    if (!options_.dry_run && !is_file(partial_path(out_)) &&
        is_checkpoint_of(checkpoint_path(out_), header_.fingerprint))
        remove_checkpoint();
}

std::optional<InputRecord> SearchOutput::claim(const std::string& change) {
    if (!change.empty() && !options_.overwrite) {
        throw InputError(fmt::format(
            "{} is out of date: {}. Pass --overwrite to replace it, or choose another name.", out_, change));
    }
    const std::string checkpoint = checkpoint_path(out_);
    const std::string partial = partial_path(out_);
    // A live search has a checkpoint too, so the lock is tried first. Until then, nothing seen is certain.
    const bool has_partial = is_file(partial);
    // mpirun exits before the ranks that it killed are dead, and they give up their memory before their
    // locks.
    const std::chrono::seconds patience(options_.resume ? 2 : 0);
    if (!options_.dry_run)
        file_ = std::make_shared<PartialFile>(out_, PartialFile::Options{options_.overwrite, true, patience});
    const bool has_checkpoint = is_file(checkpoint);
    if (file_) file_->keep(has_checkpoint && has_partial);

    if (has_checkpoint && !options_.resume && !options_.overwrite) {
        throw InputError(fmt::format(
            "{} holds a stopped search. Pass --resume to continue it, or --overwrite to discard it.",
            checkpoint));
    }
    if (has_checkpoint && options_.resume) {
        try_to_resume([&] {
            open_checkpoint();
            if (!has_partial)
                throw CannotResume(fmt::format("{} is gone, and {} needs it", partial, checkpoint));
        });
    }
    check_output_path(out_, options_.overwrite, {});
    check_free_space(out_, result_file_bytes(header_));
    return checkpoint_ ? std::optional(checkpoint_->header().inputs) : std::nullopt;
}

void SearchOutput::begin(const std::string& change) {
    if (checkpoint_) {
        try_to_resume([&] {
            if (!change.empty()) throw CannotResume(change);
            if (!file_) return;
            writer_.emplace(file_, header_, checkpoint_->header().partial,
                            finished_queries(work_left(), header_.queries()), options_.poll);
            file_.reset();
        });
    }
    if (!file_) return;
    // In this order, so that no checkpoint ever claims lists that have been wiped.
    remove_checkpoint();
    file_->keep(false);
    file_->start_afresh();
    writer_.emplace(std::move(file_), header_);
}

void SearchOutput::try_to_resume(const std::function<void()>& step) {
    try {
        step();
    } catch (const CannotResume& refusal) {
        if (!options_.overwrite) throw;
        discarded_ = refusal.fault();
        checkpoint_.reset();
    }
}

void SearchOutput::open_checkpoint() {
    const std::string path = checkpoint_path(out_);
    checkpoint_ = std::make_unique<Checkpoint>(path);
    const CheckpointHeader& saved = checkpoint_->header();
    if (saved.fingerprint != header_.fingerprint) {
        throw CannotResume(fmt::format("{} belongs to another search: {}", path,
                                       describe_change(saved.fingerprint, header_.fingerprint)));
    }
    if (!fits(saved, header_))
        throw CannotResume(
            fmt::format("the checkpoint {} is damaged: it names rows that the search lacks", path));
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
    CheckpointHeader header{
        header_.fingerprint, header_.question.k, writer_->flush(), {work.begin(), work.end()}, inputs_};
    try {
        checkpoint_ = std::make_unique<Checkpoint>(path, std::move(header), first_lists, checkpoint_.get(),
                                                   partial_path(out_));
    } catch (...) {
        writer_->keep(is_file(path));
        throw;
    }
    writer_->keep(true);
}

void SearchOutput::commit(const InputDigests& digests, int threads) {
    writer_->commit(digests, threads);
    // NFS cannot remove a file that is open.
    checkpoint_.reset();
    remove_checkpoint();
}

}  // namespace knn
