#pragma once

// Puts an array's cells into a shard's rows: it picks the columns, transposes, converts and unpacks, so that
// a reader has only to fetch bytes.

#include <cstddef>

#include "core/error.hpp"
#include "storage/shard/shard.hpp"

namespace knn {

/// Cells in memory. The steps are in bytes.
struct Block {
    const std::byte* data = nullptr;
    RowRange points;
    RowRange across;
    int64_t point_step = 0;
    int64_t across_step = 0;
};

/// A block of stored rows that start `row_step` bytes apart.
Block stored_block(const StoredArray& array, const std::byte* data, RowRange points, RowRange across,
                   int64_t row_step);

/// Whether the array's cells, as far as they are needed, are the shard's rows in `target` as they stand.
bool is_verbatim(const Shard& shard, const StoredArray& array, Scalar target);

/// One read of one array. It refers to the array, and is cheap to copy.
class Scatter {
public:
    /// `out` receives the shard's rows `points`. `target` is the shard's type or float64; or int64, if all
    /// are integers; or the stored scalar.
    Scatter(const Shard& shard, const StoredArray& array, Scalar target, RowRange points, std::byte* out);

    /// The cells that are needed.
    [[nodiscard]] RowRange points() const { return points_; }
    [[nodiscard]] RowRange across() const { return across_; }

    /// Where a reader may put those cells itself, one after another. Null unless is_verbatim().
    [[nodiscard]] std::byte* direct() const { return verbatim_ ? out_ : nullptr; }

    /// Takes what it needs of the block. Several threads may call it at once, with blocks that do not
    /// overlap. Throws InputError for an integer that the target would round, and for a missing value as
    /// StoredArray::on_missing says. A mask must be placed after the values that it masks.
    void place(const Block& block) const { place(block, array_->runs); }
    /// The same for some of the array's runs, where the block holds only their fields.
    void place(const Block& block, std::span<const Run> runs) const;
    /// Says that a value which has been placed is missing, in an array that has_nulls.
    void place_null(const Run& run, int64_t point, int64_t value) const;

private:
    struct Line;

    [[nodiscard]] std::byte* place_of(const Run& run, int64_t point, int64_t value) const;
    void place_lines(const Block& block, const Run& run, int64_t point, int64_t rows) const;
    void convert(const Line& line) const;
    /// Every missing number, in any format and however it is marked, is refused or made NaN here.
    void find_missing(const Line& line, std::span<double> values) const;
    void check_unrounded(const Line& line, std::span<const double> values) const;
    [[nodiscard]] InputError refusal(const Line& line, int64_t index, std::string_view value,
                                     std::string_view rest) const;

    const StoredArray* array_;
    Scalar target_;
    int64_t row_bytes_;
    RowRange points_;
    RowRange across_;
    std::byte* out_;
    bool verbatim_;
};

}  // namespace knn
