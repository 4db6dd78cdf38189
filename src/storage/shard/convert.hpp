#pragma once

// Loops over stored values that lie `step` bytes apart, with no alignment.

#include <cstddef>
#include <span>

#include "storage/shard/scalar.hpp"

namespace knn {

/// Copies `count` pieces of `bytes` each.
void copy_pieces(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                 int64_t bytes);

/// The same for values of 2, 4 or 8 bytes, which it reverses.
void copy_reversed(const std::byte* from, int64_t from_step, std::byte* to, int64_t to_step, int64_t count,
                   int64_t bytes);

/// Of any number. Only integers beyond 2^53 may be rounded.
void load_values(Scalar scalar, const std::byte* from, int64_t step, std::span<double> out);

/// Of an integer or a boolean. A uint64 keeps its bits.
void load_values(Scalar scalar, const std::byte* from, int64_t step, std::span<int64_t> out);

}  // namespace knn
