#pragma once

#include "storage/input/format.hpp"

namespace knn::npy {

/// NumPy's .npy files, in either order, and structured arrays among them.
const Format& format();

}  // namespace knn::npy
