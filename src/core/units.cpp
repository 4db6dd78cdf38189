#include "core/units.hpp"

#include <fmt/format.h>

#include <array>

namespace knn {

std::string format_bytes(int64_t bytes) {
    if (bytes < kibibyte) return fmt::format("{} B", bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = static_cast<double>(bytes) / kibibyte;
    size_t unit = 0;
    for (; value >= kibibyte; ++unit) value /= kibibyte;
    return fmt::format("{:.1f} {}", value, units.at(unit));
}

}  // namespace knn
