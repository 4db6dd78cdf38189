#include "storage/file/file_watch.hpp"

#include <fmt/format.h>

#include "core/error.hpp"

namespace knn {

void FileWatch::add(const std::string& path, FileStamp stamp) {
    const std::scoped_lock lock(mutex_);
    stamps_.try_emplace(path, stamp);
}

std::vector<std::string> FileWatch::check() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> doubtful;
    for (auto& [path, stamp] : stamps_) {
        if (!stamp_of(path))
            throw InputError(
                fmt::format("{} vanished while it was in use. Put it back, and run again.", path));
        // NFS answers stat() from a cache, but asks the server when a file is opened.
        const FileStamp now = InputFile(path).stamp();
        if (now.bytes != stamp.bytes || now.modified_ns != stamp.modified_ns) {
            throw InputError(
                fmt::format("{} was {} while it was in use. Run again once nothing writes to it.", path,
                            now.bytes < stamp.bytes ? "truncated" : "modified"));
        }
        if (now != stamp) doubtful.push_back(path);
        stamp = now;
    }
    return doubtful;
}

}  // namespace knn
