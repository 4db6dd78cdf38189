#include "core/environment.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.hpp"

namespace knn {

std::optional<size_t> choice_from_environment(const char* variable,
                                              const std::vector<std::string_view>& names) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') return std::nullopt;
    const auto found = std::ranges::find(names, value);
    if (found == names.end()) {
        throw InputError(
            fmt::format("{} is '{}'. Unset it, or use one of: {}.", variable, value, fmt::join(names, ", ")));
    }
    return found - names.begin();
}

}  // namespace knn
