#include <fmt/format.h>

#include <cstdlib>

#include "backend/opencl/opencl_backend.hpp"
#include "core/error.hpp"

namespace knn {

OpenclOptions opencl_options_from_environment() {
    const char* variable = std::getenv("KNN_OPENCL_FLOAT64");
    const std::string_view value = variable == nullptr ? "" : variable;
    if (!value.empty() && value != "0" && value != "1") {
        throw InputError(fmt::format("KNN_OPENCL_FLOAT64 is '{}'. Unset it, or use 0 or 1.", value));
    }
    return {.use_float64 = value != "0"};
}

}  // namespace knn
