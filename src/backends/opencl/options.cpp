#include "backends/opencl/opencl_backend.hpp"
#include "core/environment.hpp"
#include "scan/filter/shortcuts.hpp"

namespace knn {

OpenclOptions opencl_options_from_environment() {
    return {.use_float64 = read_choice<bool>("KNN_OPENCL_FLOAT64", {"0", "1"}).value_or(true),
            .shortcuts = device::Shortcuts::wish_from_environment()};
}

}  // namespace knn
