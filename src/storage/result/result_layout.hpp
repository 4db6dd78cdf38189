#pragma once

// All that HDF5 writes of a result. The lists go in by pwrite.

#include <string>

#include "storage/result/result_header.hpp"

namespace knn {

/// Where /neighbors and /distances start in the file; 0 if there are no queries.
struct ListOffsets {
    int64_t neighbors = 0;
    int64_t distances = 0;
};

/// Replaces the file's content with a result whose lists are allocated, but not written.
ListOffsets lay_out_result(const std::string& path, const ResultHeader& header);

/// Adds the header's digests, and names its inputs in place of any others.
void finish_header(const std::string& path, const ResultHeader& header);

}  // namespace knn
