#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace knn {

/// A checksum of bytes that lie at `offset` in a longer stream. It adds up over pieces that are cut anywhere
/// and come in any order, so it does not depend on ranks or chunks. A change within one aligned 32-bit word
/// always alters it, and any other does but for a chance of about 2^-31. Results and checkpoints store it.
uint64_t digest_bytes(std::span<const std::byte> bytes, int64_t offset);

}  // namespace knn
