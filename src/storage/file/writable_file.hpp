#pragma once

#include <string>

#include "storage/file/file.hpp"

namespace knn {

/// How the processes of a job name a file to each other.
struct FileName {
    std::string path;
    uint64_t inode = 0;
};

/// A file that is being written at fixed offsets, perhaps by several processes. Throws Error.
class WritableFile {
public:
    /// Opens the file that another process has made. That one locks, renames and removes it.
    explicit WritableFile(const FileName& name);
    virtual ~WritableFile() = default;
    WritableFile(const WritableFile&) = delete;
    WritableFile& operator=(const WritableFile&) = delete;

    [[nodiscard]] const std::string& path() const { return path_; }
    [[nodiscard]] FileName name() const;

    /// Several threads may call it at once.
    void write(int64_t offset, const void* data, int64_t bytes) const;
    /// Starts to write what is dirty to disk, so that flush() has little to wait for.
    void start_flush() const;
    /// Waits until all is on disk. Throws if the file is no longer at its path.
    void flush() const;

protected:
    /// It is not yet open.
    explicit WritableFile(std::string path) : path_(std::move(path)) {}

    [[noreturn]] void fail(int cause) const;
    [[nodiscard]] bool is_at_path() const;

    std::string path_;
    Descriptor descriptor_;
};

/// The error for a work file that is not the one that the job made.
[[noreturn]] void throw_replaced(const std::string& path);

/// Whether processes on different nodes may write neighbouring bytes of a file in this folder. Clients of NFS
/// can overwrite each other's within a page.
bool is_on_parallel_file_system(const std::string& folder);

}  // namespace knn
