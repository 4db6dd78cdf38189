#pragma once

#include <deque>
#include <memory>
#include <mutex>

#include "core/rows.hpp"
#include "storage/file/file.hpp"

namespace knn {

/// Reads any part of what a compressed stretch of a file holds. Deflate can only be decoded from its start,
/// so this remembers where recent reads ended, and a few places besides. Reading on from there costs nothing
/// extra. Throws InputError. Several threads may call it, and take turns.
class Inflater {
public:
    enum class Wrapping { none, gzip };

    struct Totals {
        int64_t bytes = 0;
        uint32_t crc = 0;  ///< only without wrapping; gzip's own is checked
    };

    /// `fronts` is the number of places from which the caller reads on in turn.
    Inflater(RowRange stretch, Wrapping wrapping, int64_t fronts = 1);
    ~Inflater();

    /// `file` is the same each time, although it may have been opened again.
    void read(const InputFile& file, int64_t offset, int64_t bytes, std::byte* out);
    /// Decodes all of it.
    [[nodiscard]] Totals measure(const InputFile& file) const;

    /// The most memory that one takes, for so many bytes of content.
    static int64_t memory_bytes(int64_t content_bytes, int64_t fronts = 1);

private:
    class Cursor;

    [[nodiscard]] std::unique_ptr<Cursor> cursor_before(int64_t offset);
    void leave_landmark(const Cursor& cursor);

    RowRange stretch_;
    Wrapping wrapping_;
    int64_t fronts_;
    std::mutex mutex_;  ///< guards the members below
    std::deque<std::unique_ptr<Cursor>> recent_;
    std::deque<std::unique_ptr<Cursor>> landmarks_;
    int64_t landmark_spacing_;
};

}  // namespace knn
