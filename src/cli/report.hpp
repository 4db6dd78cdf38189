#pragma once

// --report. Scripts read its fields, so none may change or go; docs/usage.md lists them.

#include <span>
#include <string>

#include "cluster/placement.hpp"
#include "cluster/search.hpp"

namespace knn::cli {

/// Throws InputError unless write_report() can succeed, and would replace nothing but a report: no input, not
/// the result `out`, and no other file that was named by a slip of the hand.
void check_report(const std::string& path, const std::string& out, std::span<const std::string> inputs);

/// The file appears by rename, when it is whole. Rank 0 wrote `bytes_written` to the result. Throws Error.
void write_report(const std::string& path, const SearchReport& report, std::span<const Placement> ranks);

/// For --version.
std::string json_library_version();

}  // namespace knn::cli
