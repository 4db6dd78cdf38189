#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace knn {

/// Which of `names` the variable holds. Empty if it is unset or empty. Throws InputError for anything else.
std::optional<size_t> choice_from_environment(const char* variable,
                                              const std::vector<std::string_view>& names);

/// `names` are in the order of the enumerators.
template <typename Choice>
std::optional<Choice> read_choice(const char* variable, const std::vector<std::string_view>& names) {
    const std::optional<size_t> index = choice_from_environment(variable, names);
    return index ? std::optional(static_cast<Choice>(*index)) : std::nullopt;
}

}  // namespace knn
