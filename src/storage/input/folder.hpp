#pragma once

#include <string>
#include <vector>

namespace knn {

/// The paths of a folder's shards, in natural order: at least one, and all of one format. Subfolders, hidden
/// files, files of no known format, and our own results and work files are left out. Throws InputError.
std::vector<std::string> list_folder(const std::string& folder);

/// The paths without our own results, reports and work files, which a glob matches once a search has run.
/// If there are no others, those are what was meant. Throws InputError.
std::vector<std::string> without_our_files(const std::vector<std::string>& paths);

}  // namespace knn
