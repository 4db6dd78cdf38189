#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "backend/cuda/cuda_backend.hpp"
#include "core/error.hpp"

namespace knn {
namespace {

/// `names` are in the order of the enumerators.
template <typename Choice>
std::optional<Choice> read_choice(const char* variable, const std::vector<std::string_view>& names) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') return std::nullopt;
    const auto found = std::ranges::find(names, value);
    if (found == names.end()) {
        throw InputError(
            fmt::format("{} is '{}'. Unset it, or use one of: {}.", variable, value, fmt::join(names, ", ")));
    }
    return static_cast<Choice>(found - names.begin());
}

}  // namespace

CudaOptions cuda_options_from_environment() {
    return {read_choice<CudaKernel>("KNN_CUDA_KERNEL", {"wgmma", "mma", "float32", "exact"}),
            read_choice<CudaOperand>("KNN_CUDA_OPERAND", {"float16", "int8"})};
}

}  // namespace knn
