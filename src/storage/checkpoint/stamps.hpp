#pragma once

// What files' dates say of their content. Equal stamps prove equal values; other stamps prove nothing.

#include <string>

#include "storage/input/catalogue.hpp"

namespace knn {

/// A digest of the stamps of every file behind the shards, as they were probed, and of what was taken from
/// each.
std::string stamp_text(const Catalogue& train, const Catalogue& queries);

/// Waits until the file system's clock has moved on from the last change of any of the files, which is at
/// most two seconds. Before that, a further change could leave a stamp as it is.
void let_stamps_settle(std::span<const FileStamp> stamps);
void let_stamps_settle(const Catalogue& catalogue);

/// One of the files that was modified after the file `path`. Empty if there is none.
std::string newer_input(const Catalogue& catalogue, const std::string& path);

}  // namespace knn
