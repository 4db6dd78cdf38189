#pragma once

// All that HDF5 writes of a result. The arrays' values go in by pwrite.

#include <string>

#include "storage/result/result_header.hpp"

namespace knn {

/// Replaces the file's content with a result whose arrays are allocated, but not written. Returns where each
/// starts in the file: 0 for an empty one.
std::vector<int64_t> lay_out_result(const std::string& path, const ResultHeader& header);

/// The same for the header's arrays after the first `held`, in a result that has only those.
std::vector<int64_t> extend_result(const std::string& path, const ResultHeader& header, size_t held);

/// Adds the header's digests and what was skipped, and names its inputs in place of any others.
void finish_header(const std::string& path, const ResultHeader& header);

}  // namespace knn
