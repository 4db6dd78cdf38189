#pragma once

#include "backends/cuda/filter.hpp"
#include "backends/cuda/runtime.hpp"

namespace knn::cuda {

/// All that a Workspace's size depends on.
struct WorkspaceSizes {
    int64_t columns = 0;
    int64_t k = 0;
    ElementType train_type = ElementType::float32;
    ElementType query_type = ElementType::float32;
    bool cosine = false;
    int64_t operand_row_bytes = 0;  ///< 0 without a filter
    int64_t batch_rows = 0;
    int64_t device_rows = 0;

    WorkspaceSizes(const Shape& shape, Filter filter, const Sizes& sizes);
    bool operator==(const WorkspaceSizes&) const = default;

    /// A Footprint without its preferences. It does not depend on batch_rows and device_rows.
    [[nodiscard]] Footprint footprint() const;
};

/// All the device memory of a search. It is allocated at once, so that a search cannot run out of it later.
struct Workspace {
    explicit Workspace(const WorkspaceSizes& wanted);

    /// Its rows must be no longer than `sizes` allowed for.
    void set_operand_type(OperandType type);

    WorkspaceSizes sizes;
    DeviceMemory memory;

    double* centre = nullptr;
    Tally* tally = nullptr;
    /// Page-locked, for reading `tally`.
    std::unique_ptr<Tally, Destroyer<cudaFreeHost>> host_tally;

    std::byte* train_rows = nullptr;
    Train train;
    PrepareScratch scratch;

    std::byte* query_rows = nullptr;
    Queries queries;
    Operand query_operand;
    /// The queries whose lists overflowed in a stage, their operands, and those that overflowed again.
    int* retried = nullptr;
    Operand retried_operand;
    int* hopeless = nullptr;

private:
    void allocate_arrays();
};

}  // namespace knn::cuda
