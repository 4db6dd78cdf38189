#pragma once

#include "scan/tree/executor.hpp"

namespace knn::cuda {

std::unique_ptr<tree::Executor> make_tree_executor(int device_index);

}  // namespace knn::cuda
