#pragma once

#include <fmt/format.h>

#include <span>
#include <string>

namespace knn::device {

/// As nvidia-smi shows it.
inline std::string format_uuid(std::span<const char, 16> bytes) {
    std::string text = "GPU-";
    for (size_t i = 0; i < bytes.size(); ++i) {
        const bool dash = i == 4 || i == 6 || i == 8 || i == 10;
        text += fmt::format("{}{:02x}", dash ? "-" : "", static_cast<unsigned char>(bytes[i]));
    }
    return text;
}

}  // namespace knn::device
