#pragma once

#include <string>

namespace knn {

/// Of the libraries loaded, such as "1.10.8".
std::string hdf5_version();
std::string zlib_version();

/// Whether the LZF filter is built in.
bool has_lzf();

}  // namespace knn
