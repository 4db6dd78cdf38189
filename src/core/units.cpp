#include "core/units.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "core/error.hpp"

namespace knn {

std::string format_bytes(int64_t bytes) {
    if (bytes < kibibyte) return fmt::format("{} B", bytes);
    constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double value = static_cast<double>(bytes) / kibibyte;
    size_t unit = 0;
    for (; value >= kibibyte; ++unit) value /= kibibyte;
    return fmt::format("{:.1f} {}", value, units.at(unit));
}

int64_t parse_size(std::string_view option, std::string_view text) {
    const char* const last = text.data() + text.size();
    double number = 0;
    const auto [end, error] = std::from_chars(text.data(), last, number, std::chars_format::fixed);

    std::string unit(end, last);
    std::erase(unit, ' ');
    std::ranges::transform(unit, unit.begin(), [](unsigned char letter) { return std::toupper(letter); });
    const size_t prefix = unit.empty() ? std::string::npos : std::string_view("KMGT").find(unit.front());
    if (prefix != std::string::npos) {
        number = std::ldexp(number, 10 * (static_cast<int>(prefix) + 1));
        unit.erase(0, unit.ends_with("IB") ? 2 : 1);
    }
    if (error != std::errc{} || !(unit.empty() || unit == "B") || !(number >= 1 && number <= 0x1p60)) {
        throw InputError(fmt::format("{} takes a size such as 512M or 8G, not '{}'.", option, text));
    }
    return static_cast<int64_t>(number);
}

}  // namespace knn
