#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/rows.hpp"
#include "core/spill_file.hpp"

namespace knn {

/// Bytes that are written once in order, and then fetched in any order. Labels and ids are copied into one,
/// since their source may be compressed or in thousands of files, and would be read whole for each batch of
/// queries.
class ByteStore {
public:
    /// Once they take more than `memory_bytes`, they go to a nameless file in `folder`.
    ByteStore(int64_t memory_bytes, std::string folder)
        : memory_bytes_(memory_bytes),
          file_(std::move(folder), "Make room, or write the output elsewhere.") {}

    [[nodiscard]] int64_t size() const { return size_; }
    void append(std::span<const std::byte> bytes);

    /// Copies these stretches, which may repeat, one after another. The time for one does not grow with the
    /// store.
    void gather(std::span<const RowRange> stretches, std::span<std::byte> out) const;
    /// The same where the store holds rows of one size, from the row number `first` on, and `out` fits
    /// `rows`.
    void gather_rows(std::span<const int64_t> rows, int64_t first, std::span<std::byte> out) const;

private:
    struct Request {
        RowRange from;
        int64_t to;
    };

    void gather_from_file(std::vector<Request> requests, std::span<std::byte> out) const;

    int64_t memory_bytes_;
    int64_t size_ = 0;
    std::vector<std::byte> memory_;
    SpillFile file_;
};

}  // namespace knn
