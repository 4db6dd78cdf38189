#pragma once

// The file OUT.checkpoint. docs/stopping.md describes its format.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/checkpoint_store.hpp"
#include "core/error.hpp"
#include "storage/file/file.hpp"
#include "storage/result/result_writer.hpp"

namespace knn {

inline constexpr int64_t checkpoint_format_version = 2;

/// The values that saved work rests on.
struct InputRecord {
    /// stamp_text() of the files. Empty in format 1, which has no such record.
    std::string stamps;
    /// For each side, the digest of each block of a DigestedSource; 0 if no list rests on it.
    std::vector<int64_t> train_blocks;
    std::vector<int64_t> query_blocks;

    bool operator==(const InputRecord&) const = default;
};

/// All but the lists.
struct CheckpointHeader {
    std::string fingerprint;
    int64_t k = 1;
    WriterState partial;
    std::vector<WorkItem> work;
    InputRecord inputs;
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

    /// Writes a new one by fsync and rename; a failure leaves what was at `path`. `first_lists`, unless
    /// empty, are those of the first item, and `earlier` has those of the others. It gets the permissions of
    /// the file `model`.
    Checkpoint(const std::string& path, CheckpointHeader header, std::span<const Neighbor> first_lists,
               const Checkpoint* earlier, const std::string& model = {});

    [[nodiscard]] const CheckpointHeader& header() const { return header_; }

    // As in CheckpointStore.
    void merge_stored(RowRange queries, std::span<Neighbor> lists) const;
    void read_limits(RowRange queries, std::span<Neighbor> limits) const;

private:
    using PieceUser = std::function<void(std::span<const Neighbor>)>;

    void read_header();
    /// Passes the lists of `queries`, which lie within one item, in pieces that may cut a list.
    void read_lists(RowRange queries, const PieceUser& use) const;

    CheckpointHeader header_;
    int64_t lists_offset_ = 0;
    std::unique_ptr<InputFile> file_;
};

}  // namespace knn
