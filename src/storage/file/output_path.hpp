#pragma once

// Checks on the paths that a command will write. They create nothing, and throw InputError.
// `inputs` are Catalogue::files() of both sides, list_files(), and any other file that must survive.

#include <span>
#include <string>

namespace knn {

/// Where `out` lives until it is whole: OUT.partial.
std::string partial_path(const std::string& out);

/// Where a search keeps what it has yet to do: OUT.checkpoint.
std::string checkpoint_path(const std::string& out);

/// OUT.header. Only its partial_path() ever exists, for the moments in which HDF5 edits a result's header.
std::string header_path(const std::string& out);

/// Refuses an OUT or OUT.partial that is an input by any link or is no regular file, a folder that is
/// missing or unwritable, and an existing OUT without `overwrite`.
void check_output_path(const std::string& out, bool overwrite, std::span<const std::string> inputs);

/// Refuses a name whose extension promises another format than `extension`'s, which is ".h5" for any HDF5.
void check_extension(const std::string& out, std::string_view extension);

/// Refuses a report that is an input, OUT or one of its work files, or that cannot be written. It may exist.
void check_report_path(const std::string& report, const std::string& out,
                       std::span<const std::string> inputs);

/// Throws Error (a failure, not bad input) if OUT's file system or `ulimit -f` has no room for `bytes`.
void check_free_space(const std::string& out, int64_t bytes);

}  // namespace knn
