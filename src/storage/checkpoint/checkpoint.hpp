#pragma once

// The file OUT.checkpoint. docs/stopping.md describes its format.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/answer_store.hpp"
#include "core/checkpoint_store.hpp"
#include "core/error.hpp"
#include "storage/file/partial_file.hpp"
#include "storage/result/result_writer.hpp"

namespace knn {

/// The latest, which only a checkpoint with a Front has.
inline constexpr int64_t checkpoint_format_version = 3;

/// The values that saved work rests on.
struct InputRecord {
    /// stamp_text() of the files. Empty in format 1, which has no such record.
    std::string stamps;
    /// For each side, the digest of each block of a DigestedSource; 0 if no list rests on it.
    std::vector<int64_t> train_blocks;
    std::vector<int64_t> query_blocks;

    bool operator==(const InputRecord&) const = default;
};

/// All but the lists or the parents.
struct CheckpointHeader {
    std::string fingerprint;
    int64_t k = 1;
    WriterState partial;
    std::vector<WorkItem> work;
    InputRecord inputs;
    /// In place of `work`.
    std::optional<Front> front;
    /// How many follow, with a front.
    int64_t parents = 0;
};

/// The work as the file holds it, which also carries it to other ranks.
std::string encode_work(std::span<const WorkItem> work);
std::vector<WorkItem> decode_work(std::string_view bytes);

/// Why work that was saved cannot be resumed, with the ways out.
class CannotResume : public InputError {
public:
    /// `fault` is a whole clause.
    explicit CannotResume(const std::string& fault);

    [[nodiscard]] const std::string& fault() const { return fault_; }

private:
    std::string fault_;
};

/// An open checkpoint, which stays readable when another replaces it. It holds at most 1 MiB of lists.
class Checkpoint {
public:
    /// Reads the whole file once. Throws InputError if it is damaged, or of an unknown format.
    explicit Checkpoint(const std::string& path);

    /// For the other processes of a job, once one has read or written it. Throws Error if it has been
    /// replaced.
    explicit Checkpoint(const FileName& name);

    [[nodiscard]] FileName file_name() const { return {absolute_path(path_), file_->stamp().inode}; }
    [[nodiscard]] const CheckpointHeader& header() const { return header_; }

    // As in CheckpointStore.
    void merge_stored(RowRange queries, std::span<Neighbor> lists) const;
    void read_limits(RowRange queries, std::span<Neighbor> limits) const;
    /// From the one at place `first` on.
    void read_parents(int64_t first, std::span<int64_t> parents) const;

private:
    friend class CheckpointDraft;
    using PieceUser = std::function<void(std::span<const Neighbor>)>;

    Checkpoint() = default;
    void read_header();
    /// Passes the lists of `queries`, which lie within one item, in pieces that may cut a list.
    void read_lists(RowRange queries, const PieceUser& use) const;

    CheckpointHeader header_;
    int64_t lists_offset_ = 0;
    std::string path_;
    std::unique_ptr<InputFile> file_;
};

/// Bytes that follow a checkpoint's header.
struct CheckedBytes {
    int64_t bytes = 0;
    uint32_t crc = 0;

    /// Those that come next.
    void append(CheckedBytes next);
};

/// Any process may write some of a draft's.
CheckedBytes write_checked(const WritableFile& file, int64_t offset, std::span<const std::byte> bytes);

/// A new checkpoint, until it replaces the one at its path by fsync and rename. A failure leaves that one.
class CheckpointDraft {
public:
    /// It gets the permissions of the file `model`.
    CheckpointDraft(std::string path, CheckpointHeader header, const std::string& model);

    [[nodiscard]] const WritableFile& file() const { return file_; }
    /// Where the lists or the parents go.
    [[nodiscard]] int64_t offset() const { return made_->lists_offset_; }

    /// `written` are the parents, or the lists of some items at the front. `earlier` has those of the
    /// others.
    std::unique_ptr<Checkpoint> finish(CheckedBytes written, const Checkpoint* earlier);

private:
    std::unique_ptr<Checkpoint> made_;
    PartialFile file_;
};

}  // namespace knn
