#pragma once

#include <zlib.h>

#include <cstdint>
#include <span>

namespace knn {

/// The CRC-32 of gzip and PNG. `before` is that of the bytes that precede these.
inline uint32_t crc32_of(std::span<const std::byte> bytes, uint32_t before = 0) {
    // zlib takes a null pointer as a request for its initial value.
    if (bytes.empty()) return before;
    return static_cast<uint32_t>(crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace knn
