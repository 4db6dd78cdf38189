#pragma once

#include "kernels/cpu/kernels.hpp"
#include "scan/tree/engine.hpp"

namespace knn::tree {

/// `kernels` is one of supported_kernels().
std::unique_ptr<Engine> make_host_engine(const cpu::Kernels& kernels, int threads);

}  // namespace knn::tree
