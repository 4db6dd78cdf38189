#include "storage/checkpoint/search_output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "core/units.hpp"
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

/// The header of OUT.partial when the checkpoint was made.
ResultHeader as_saved(ResultHeader header, const CheckpointHeader& saved) {
    if (header.goal.aim == Aim::pairs && saved.front && saved.front->counted == header.queries())
        header.entries = saved.front->counted_entries;
    return header;
}

/// What it then held.
std::vector<ArrayPart> finished_parts(const CheckpointHeader& saved, const ResultHeader& header) {
    if (header.goal.aim == Aim::components) return {};
    if (header.goal.aim == Aim::pairs) {
        const ArrayPart offsets{0, {0, saved.front->counted + 1}};
        const RowRange entries{0, saved.front->filled_entries};
        if (!header.entries) return {offsets};
        return {offsets, {1, entries}, {2, entries}};
    }
    std::vector<RowRange> finished{{0, saved.front ? saved.front->answered : header.queries()}};
    for (const WorkItem& item : saved.work) {
        finished.back().end = item.queries.begin;
        finished.push_back({item.queries.end, header.queries()});
    }
    std::vector<ArrayPart> parts;
    const std::vector<ResultArray> arrays = header.arrays();
    for (size_t i = 0; i < arrays.size(); ++i) {
        const int64_t width = arrays[i].row_values();
        for (const RowRange& queries : finished)
            parts.push_back({i, {queries.begin * width, queries.end * width}});
    }
    return parts;
}

bool fits(const CheckpointHeader& saved, const ResultHeader& header) {
    const RowRange train = header.train_range();
    if (saved.k != header.question.k || saved.partial.starts.size() != header.arrays().size()) return false;
    if (const std::optional<Front>& front = saved.front) {
        const auto is_within = [](int64_t count, int64_t most) { return 0 <= count && count <= most; };
        return is_within(front->answered, header.queries()) && is_within(front->counted, header.queries()) &&
               is_within(front->filled_entries, front->counted_entries) &&
               saved.parents == (header.goal.aim == Aim::components ? train.size() : 0);
    }
    for (const WorkItem& item : saved.work) {
        if (item.rows_left.front().begin < train.begin || item.rows_left.back().end > train.end) return false;
        if (!item.has_lists && item.rows_left != std::vector{train}) return false;
    }
    return header.goal.aim == Aim::nearest && saved.work.back().queries.end <= header.queries();
}

/// `refusal` is about the room for so many entries.
Error with_other_ways(const Error& refusal, int64_t entries, bool about) {
    const auto bytes =
        static_cast<int64_t>(std::min(static_cast<double>(entries) * sizeof(Neighbor), 0x1p62));
    return Error(
        fmt::format("{}{} pairs lie within the radius, and take {}. {} Or store less: --count keeps only "
                    "each query's number of neighbours, and -k K only its K nearest.",
                    about ? "About " : "", entries, format_bytes(bytes), refusal.what()),
        refusal.code());
}

}  // namespace

SearchOutput::SearchOutput(std::string out, ResultHeader header, OutputOptions options,
                           std::span<const std::string> inputs)
    : out_(std::move(out)), header_(std::move(header)), options_(std::move(options)) {
    check_output_path(out_, true, inputs);
    check_extension(out_, ".h5");
    for (const std::string& path : {checkpoint_path(out_), header_path(out_)})
        check_output_path(path, true, inputs);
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
            const CheckpointHeader& saved = checkpoint_->header();
            const ResultHeader header = as_saved(header_, saved);
            writer_.emplace(file_, header, saved.partial, finished_parts(saved, header), options_.poll);
            file_.reset();
        });
    }
    if (!file_) return;
    // In this order, so that no checkpoint ever claims lists that have been wiped.
    remove_checkpoint();
    file_->keep(false);
    file_->start_afresh();
    writer_.emplace(std::exchange(file_, nullptr), header_);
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
    if (!fits(saved, as_saved(header_, saved)))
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

Front SearchOutput::front() const {
    return checkpoint_ ? checkpoint_->header().front.value_or(Front()) : Front();
}

std::unique_ptr<CheckpointDraft> SearchOutput::draft(CheckpointHeader progress) {
    progress.fingerprint = header_.fingerprint;
    progress.k = header_.question.k;
    progress.partial = writer_->flush();
    progress.inputs = inputs_;
    return std::make_unique<CheckpointDraft>(checkpoint_path(out_), std::move(progress), partial_path(out_));
}

void SearchOutput::save(CheckpointDraft& draft, CheckedBytes written) {
    try {
        checkpoint_ = draft.finish(written, checkpoint_.get());
    } catch (...) {
        writer_->keep(is_file(checkpoint_path(out_)));
        throw;
    }
    writer_->keep(true);
}

void SearchOutput::check_room(int64_t entries, bool about) const {
    ResultHeader header = header_;
    header.entries = entries;
    try {
        check_free_space(out_, result_file_bytes(header));
    } catch (const Error& refusal) {
        throw with_other_ways(refusal, entries, about);
    }
}

void SearchOutput::make_room(const Front& front) {
    const bool is_whole = front.counted == header_.queries();
    try {
        check_room(front.counted_entries, false);
    } catch (const Error&) {
        if (is_whole) throw;
        // Those that are counted are too many already, so the rest is only estimated.
        const double scale = static_cast<double>(header_.queries()) / static_cast<double>(front.counted);
        check_room(static_cast<int64_t>(std::min(scale * static_cast<double>(front.counted_entries), 0x1p62)),
                   true);
    }
    if (!is_whole) return;
    try {
        writer_->add_lists(front.counted_entries);
    } catch (const Error& refusal) {
        throw with_other_ways(refusal, front.counted_entries, false);
    }
}

void SearchOutput::commit(const InputDigests& digests, Skipped skipped, uint64_t stored) {
    writer_->commit(digests, 1, skipped, stored);
    // NFS cannot remove a file that is open.
    checkpoint_.reset();
    remove_checkpoint();
}

}  // namespace knn
