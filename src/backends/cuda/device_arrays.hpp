#pragma once

#include <memory>

#include "scan/device_arrays.hpp"

namespace knn::cuda {

std::unique_ptr<DeviceArrays> make_device_arrays(int device_index);

}  // namespace knn::cuda
