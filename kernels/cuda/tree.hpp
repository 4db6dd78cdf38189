#pragma once

// The kernels behind scan/tree/executor.hpp, in the manner of kernels.hpp.

#include "kernels/cuda/kernels.hpp"
#include "kernels/tree/steps.hpp"

namespace knn::cuda {

void run_step(Launch launch, const tree::Step& step, RowRange items);
void advance_queries(Launch launch, const tree::Advance& step, RowRange items, tree::Effort* effort);

/// With no space, it only sets space_bytes.
cudaError_t sort_pairs(Launch launch, tree::SortArrays& arrays, int rows, int bits);

}  // namespace knn::cuda
