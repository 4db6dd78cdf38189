#pragma once

#include <string>
#include <string_view>

namespace knn {

/// Byte order, except that runs of digits compare as numbers: "a2" before "a10". Names that differ only in
/// leading zeros fall back on byte order, so the order is total and the same in every locale.
bool natural_less(std::string_view a, std::string_view b);

/// Equal for names that differ only in their digits.
std::string without_numbers(std::string_view name);

}  // namespace knn
