#pragma once

// The file OUT.checkpoint. docs/stopping.md describes its format.

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "core/checkpoint_store.hpp"
#include "core/error.hpp"
#include "io/file.hpp"
#include "io/result_writer.hpp"

namespace knn {

inline constexpr int64_t checkpoint_format_version = 1;

/// All but the lists. It has no time, host or path of its own, so equal progress gives equal bytes.
struct CheckpointHeader {
    std::string fingerprint;
    int64_t k = 1;
    WriterState partial;
    std::vector<WorkItem> work;
};

/// The work as the file holds it, which also carries it to other ranks.
std::string encode_work(std::span<const WorkItem> work);
std::vector<WorkItem> decode_work(std::string_view bytes);

/// Why work that was saved cannot be resumed, with the ways out. `fault` is a whole clause.
InputError resume_refusal(const std::string& fault);

/// An open checkpoint, which stays readable when another replaces it. It holds at most 1 MiB of lists.
class Checkpoint {
public:
    /// Reads the whole file once. Throws InputError if it is damaged, or of an unknown format.
    explicit Checkpoint(const std::string& path);

    /// Writes a new one by fsync and rename; a failure leaves what was at `path`. `first_lists`, unless
    /// empty, are those of the first item, and `earlier` has those of the others.
    Checkpoint(const std::string& path, CheckpointHeader header, std::span<const Neighbor> first_lists,
               const Checkpoint* earlier);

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
