#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "storage/file/file.hpp"

namespace knn {

/// Notices files that change while a command works from them. Thread-safe.
class FileWatch {
public:
    /// `stamp` is from before the file was read. A file that is watched already keeps its first stamp.
    void add(const std::string& path, FileStamp stamp);

    /// Throws InputError if a file is gone or has been modified. Returns those that may have been: something
    /// about them has changed since the last call, as by chmod or by a copy that keeps dates.
    std::vector<std::string> check();

private:
    std::mutex mutex_;
    std::map<std::string, FileStamp> stamps_;
};

}  // namespace knn
