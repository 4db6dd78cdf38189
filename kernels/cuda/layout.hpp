#pragma once

// How a search lies in device memory. Every pointer here is a device pointer, and owns nothing.

#include <climits>
#include <cstddef>
#include <cstdint>

#include "core/admission.hpp"
#include "core/certificate.hpp"
#include "core/neighbor.hpp"
#include "core/rows.hpp"
#include "core/units.hpp"
#include "kernels/filter/work.hpp"

namespace knn::cuda {

using device::query_multiple;
using device::StageTally;
using device::Tally;
using device::tile_rows;
using device::TileSet;

/// An operand's row is cut into slices, and one slice of 64 rows is a contiguous panel.
inline constexpr int slice_bytes = 128;
inline constexpr int panel_rows = 64;
inline constexpr int panel_bytes = panel_rows * slice_bytes;
/// What one tensor-core instruction consumes of a row.
inline constexpr int step_bytes = 32;
inline constexpr int slice_steps = slice_bytes / step_bytes;

enum class OperandType { float16, int8, float32, bits };

KNN_HOST_DEVICE constexpr int operand_element_bytes(OperandType type) {
    if (type == OperandType::int8 || type == OperandType::bits) return 1;
    return type == OperandType::float16 ? 2 : 4;
}

/// Where a byte of a slice lies among slices stored one after another. Its 16-byte pieces are permuted by
/// the row, as wgmma's 128-byte swizzle expects, which also keeps ldmatrix free of bank conflicts.
KNN_HOST_DEVICE constexpr int swizzled_offset(int row, int byte) {
    return row * slice_bytes + (byte ^ (row % 8 * 16));
}

/// Rounded rows, padded with zeros to whole slices. Global memory holds them just as shared memory will, so a
/// panel arrives by one linear copy.
struct Operand {
    std::byte* data = nullptr;
    OperandType type = OperandType::float16;
    int columns = 0;

    [[nodiscard]] KNN_HOST_DEVICE int steps() const {
        return (columns * operand_element_bytes(type) + step_bytes - 1) / step_bytes;
    }
    [[nodiscard]] KNN_HOST_DEVICE int slices() const { return (steps() + slice_steps - 1) / slice_steps; }
    [[nodiscard]] KNN_HOST_DEVICE int64_t row_bytes() const { return int64_t{slices()} * slice_bytes; }
    [[nodiscard]] KNN_HOST_DEVICE std::byte* panel(int index, int slice) const {
        return data + (int64_t{index} * slices() + slice) * panel_bytes;
    }
    [[nodiscard]] KNN_HOST_DEVICE std::byte* at(int row, int byte) const {
        return panel(row / panel_rows, byte / slice_bytes) +
               swizzled_offset(row % panel_rows, byte % slice_bytes);
    }
};

/// What every kernel knows of the search.
struct Space {
    Certificate certificate{};
    const double* centre = nullptr;
    double frame_scale = 1;
    int64_t k = 1;
    /// Added to each query's margin, to learn what a coarser operand would let through.
    float feigned_doubt = 0;
    /// Inner-product queries take the frame's scale, and not each its own.
    bool shares_scale = false;
};

/// Rows as they were stored.
struct Points {
    RowsView rows;
    UnitFactors* unit_factors = nullptr;  ///< filled under cosine only
};

/// Of Train::repeats.
struct alignas(8) TileRepeats {
    int fewest;
    int most;
};

/// The training rows on the device. A *slot* indexes `points`. A *position* indexes the rest, where rows are
/// sorted by length: the rows of a tile are then so alike that one cut serves them all.
struct Train {
    Points points;
    Operand operand;
    RoundedRow* rounded = nullptr;
    int* slots = nullptr;  ///< by position; −1 where a tile is padded
    CutTerms* tile_terms = nullptr;
    /// Filled for a grouped scan. Admission has them by slot.
    int32_t* groups = nullptr;
    /// A slot plus this is the row number, for all rows that are being scanned.
    int64_t row_offset = 0;

    /// How many rows just before a position have the same bytes and lower numbers.
    int* repeats = nullptr;
    TileRepeats* tile_repeats = nullptr;
    /// Ties go by row number, so a row with more repeats than this is *spare*: it can be in no list.
    int useful_repeats = INT_MAX;

    [[nodiscard]] KNN_HOST_DEVICE bool is_spare(int position) const {
        return repeats[position] > useful_repeats;
    }
};

/// The threshold of a query that has been set aside, to be searched again without shortcuts. Nothing passes
/// it.
inline constexpr float set_aside = -INFINITY;

/// A candidate's value passes through three states.
union alignas(8) CandidateValue {
    float accumulator;   ///< from a filter
    LevelBounds bounds;  ///< once settled
    double key;          ///< once re-ranked
};

/// A batch and its state. Everything is indexed by a query's place in the batch.
struct Queries {
    Points points;
    RoundedRow* rounded = nullptr;
    KeyMap* key_maps = nullptr;
    Admission admission;

    float* thresholds = nullptr;
    CutTerms* terms = nullptr;   ///< follow the thresholds
    Neighbor* limits = nullptr;  ///< only what sorts before this can enter the list
    Neighbor* lists = nullptr;   ///< k a query

    int capacity = 0;                  ///< candidates a query
    int* counts = nullptr;             ///< above the capacity after an overflow
    int* settled_counts = nullptr;     ///< how many at the front are settled
    int* places = nullptr;             ///< a filter writes a position, which settling turns into a slot
    CandidateValue* values = nullptr;  ///< beside `places`

    [[nodiscard]] KNN_HOST_DEVICE int64_t first_candidate(int query) const {
        return int64_t{query} * capacity;
    }
};

/// Some queries of the batch: members [first, first + count) of `ids`, or of all queries if that is null.
struct QuerySet {
    const int* ids = nullptr;
    int first = 0;
    int count = 0;

    [[nodiscard]] KNN_HOST_DEVICE int operator[](int i) const {
        return ids != nullptr ? ids[first + i] : first + i;
    }
};

}  // namespace knn::cuda
