#pragma once

#include <memory>
#include <string>

#include "backend/backend.hpp"

namespace knn {

/// The processor's model and the instruction set that the kernels will use, for people.
std::string cpu_description();

std::unique_ptr<Backend> make_cpu_backend(int threads);

}  // namespace knn
