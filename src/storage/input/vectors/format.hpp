#pragma once

#include "storage/input/format.hpp"

namespace knn::vectors {

/// The .fvecs and .fbin families, for the extensions that knows() accepts (header.hpp).
const Format& format();

}  // namespace knn::vectors
