#pragma once

// Finds the file that is absent from a set of numbered ones. Nothing here opens a file.

#include <cstdint>
#include <span>
#include <string>

#include "storage/shard/source_text.hpp"

namespace knn {

struct NumberedFile {
    std::string path;
    int64_t declared_files = 0;  ///< as in Shard
    bool is_listed = false;      ///< which says that the numbering that it is part of is meant
};

/// Says which file is absent, as the start of a message. Empty if none evidently is. No path may come twice.
std::string find_absent_file(std::span<const NumberedFile> files, const Exists& exists);

}  // namespace knn
