#pragma once

// h5py's LZF filter, where the build has liblzf.

#include <hdf5.h>

#include <cstddef>
#include <span>

namespace knn::hdf5 {

inline constexpr H5Z_filter_t lzf_filter = 32000;

/// Lets the library read LZF with no plugin. The lock must be held.
void register_lzf();

/// The bytes written; 0 if the input is damaged or `out` too small.
size_t decompress_lzf(std::span<const std::byte> in, std::span<std::byte> out);

}  // namespace knn::hdf5
