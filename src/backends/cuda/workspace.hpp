#pragma once

#include "backends/cuda/filter.hpp"
#include "backends/cuda/runtime.hpp"
#include "core/validate.hpp"

namespace knn::cuda {

/// All that the size of either side's memory depends on.
struct SideSizes {
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::float32;
    bool cosine = false;
    int64_t operand_row_bytes = 0;  ///< 0 without a filter
    int64_t k = 0;                  ///< 0 for the training rows

    SideSizes(Side side, const Shape& shape, Filter filter, int64_t count);
    bool operator==(const SideSizes&) const = default;

    [[nodiscard]] int64_t stored_row_bytes() const { return columns * element_bytes(type); }
};

/// Of a HeldRows and a Workspace, without the preferences.
Footprint memory_footprint(const Shape& shape, Filter filter);

/// The device memory of the training rows, which outlives a question.
struct HeldRows {
    explicit HeldRows(const SideSizes& wanted);

    SideSizes sizes;
    DeviceMemory memory;
    double* centre = nullptr;
    std::byte* stored = nullptr;
    Train train;
    /// By slot.
    int32_t* groups = nullptr;
    PrepareScratch scratch;

private:
    void allocate_arrays();
};

/// The device memory of a batch. It is allocated at once, so that a search cannot run out of it later.
struct Workspace {
    explicit Workspace(const SideSizes& wanted);

    SideSizes sizes;
    DeviceMemory memory;

    Tally* tally = nullptr;
    /// Page-locked: one to read `tally` into, and one to empty it from.
    std::unique_ptr<Tally[], Destroyer<cudaFreeHost>> host_tallies;

    std::byte* stored = nullptr;
    Queries queries;
    int32_t* groups = nullptr;
    Operand operand;

    /// The queries whose lists overflowed in a stage, their operands, and those that overflowed again.
    int* retried = nullptr;
    Operand retried_operand;
    int* hopeless = nullptr;
    /// Those that a shortcut failed.
    int* missed = nullptr;
    uint8_t* homes = nullptr;

private:
    void allocate_arrays();
};

}  // namespace knn::cuda
