#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/host_device.hpp"

namespace knn {

inline constexpr int64_t kibibyte = 1024;
inline constexpr int64_t mebibyte = 1024 * kibibyte;
inline constexpr int64_t gibibyte = 1024 * mebibyte;

KNN_HOST_DEVICE constexpr int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

KNN_HOST_DEVICE constexpr int64_t round_up(int64_t value, int64_t multiple) {
    return divide_up(value, multiple) * multiple;
}

/// For messages: "512 B", "1.5 GiB".
std::string format_bytes(int64_t bytes);

/// "512M", "1.5G", "8GiB": powers of 1024, and bytes if there is no unit. Throws InputError, naming `option`.
int64_t parse_size(std::string_view option, std::string_view text);

/// Wall time since construction.
class Stopwatch {
public:
    [[nodiscard]] double seconds() const {
        return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    }

private:
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace knn
