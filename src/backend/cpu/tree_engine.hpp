#pragma once

#include "backend/tree/engine.hpp"
#include "kernels/cpu/kernels.hpp"

namespace knn::cpu {

/// `kernels` is one of supported_kernels().
std::unique_ptr<tree::Engine> make_tree_engine(const Kernels& kernels, int threads);

}  // namespace knn::cpu
