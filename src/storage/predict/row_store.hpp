#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "core/rows.hpp"
#include "storage/file/file.hpp"

namespace knn {

/// Rows of one size, written once in order and then fetched in any order. A source may be compressed or
/// in thousands of files, so fetching from it would read all of it again for each batch of queries.
class RowStore {
public:
    /// Rows that take more than `memory_bytes` go to a nameless file in `folder`.
    RowStore(RowRange rows, int64_t row_bytes, int64_t memory_bytes, const std::string& folder);

    /// Adds the next whole rows.
    void append(std::span<const std::byte> bytes);

    /// Copies the rows with these numbers, which may repeat, one after another. The time for a row does not
    /// grow with the store.
    void gather(std::span<const int64_t> rows, std::span<std::byte> out) const;

private:
    [[nodiscard]] int64_t offset_of(int64_t row) const { return (row - first_row_) * row_bytes_; }
    void gather_from_file(std::span<const int64_t> rows, std::span<std::byte> out) const;
    [[noreturn]] void fail(int cause) const;

    int64_t first_row_;
    int64_t row_bytes_;
    std::string folder_;
    std::vector<std::byte> memory_;
    Descriptor file_;
};

}  // namespace knn
