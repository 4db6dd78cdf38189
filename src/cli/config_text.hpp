#pragma once

#include <istream>
#include <string>

namespace knn::cli {

/// Rewrites TOML as one `key=value` a line, with no comments and no blanks outside strings. CLI11 reads that
/// form reliably; in others it cuts a string at '#', or takes a comment inside an array for an element.
/// Throws InputError, naming `name` and the line, for what a flat list of options cannot hold.
std::string tidy_config(std::istream& toml, const std::string& name);

}  // namespace knn::cli
