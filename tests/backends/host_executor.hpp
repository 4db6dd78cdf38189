#pragma once

#include "scan/tree/executor.hpp"

namespace knn::test {

/// Runs a GPU's steps on the calling thread, so that they are tested, and sanitized, where there is no GPU.
std::unique_ptr<tree::Executor> make_host_executor();

}  // namespace knn::test
