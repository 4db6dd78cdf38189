#pragma once

#include <string>

#include "core/rows.hpp"

namespace knn {

/// A table that need not fit in memory. Rows are numbered from 0.
class RowSource {
public:
    virtual ~RowSource() = default;

    [[nodiscard]] virtual int64_t rows() const = 0;
    [[nodiscard]] virtual int64_t columns() const = 0;
    [[nodiscard]] virtual ElementType type() const = 0;

    /// Fills `out` with the rows as a RowsView lays them out, on up to `threads` threads.
    /// Several threads may call it at once.
    virtual void read(RowRange range, std::byte* out, int threads) const = 0;

    /// Where all the rows lie as a RowsView lays them out, for as long as the source is unchanged. Else null.
    [[nodiscard]] virtual const std::byte* view() const { return nullptr; }

    /// The most memory that one read() on `threads` threads uses besides `out`, caches included.
    [[nodiscard]] virtual int64_t scratch_bytes(int /*threads*/) const { return 0; }

    /// Where a row is stored, for messages: "row 871 of /data/a.h5:x".
    [[nodiscard]] virtual std::string locate(int64_t row) const { return "row " + std::to_string(row); }

    [[nodiscard]] int64_t row_bytes() const { return columns() * element_bytes(type()); }
};

}  // namespace knn
