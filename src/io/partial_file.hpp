#pragma once

#include <chrono>
#include <string>

#include "io/file.hpp"

namespace knn {

/// OUT.partial, locked for as long as this lives, and removed unless it is committed or kept.
/// The caller has run check_output_path().
class PartialFile {
public:
    /// What becomes of a whole file that cannot be renamed.
    enum class OnFailure { keep, remove };

    /// Takes over what a killed process left. Throws InputError if a live one holds it for longer than
    /// `patience`.
    PartialFile(std::string out, bool overwrite, std::chrono::milliseconds patience = {});
    PartialFile(const PartialFile&) = delete;
    PartialFile& operator=(const PartialFile&) = delete;
    ~PartialFile();

    [[nodiscard]] const std::string& path() const { return path_; }
    /// False where the file system has no locks.
    [[nodiscard]] bool locked() const { return locked_; }

    /// Whether it outlives this object.
    void keep(bool is_kept) { keep_ = is_kept; }

    void truncate(int64_t bytes) const;
    /// Claims disk space for the file's whole length, where the file system can.
    void reserve();
    /// Several threads may call it at once.
    void write(int64_t offset, const void* data, int64_t bytes) const;
    /// Starts to write what is dirty to disk, so that commit() has little to wait for.
    void start_flush() const;
    /// Waits until all is on disk. Throws Error if the file is no longer at its path.
    void flush() const;
    /// Flushes, and renames to OUT.
    void commit(OnFailure on_failure = OnFailure::keep);

private:
    [[noreturn]] void fail(int cause) const;
    [[nodiscard]] bool is_at_path() const;

    std::string out_;
    std::string path_;
    bool overwrite_;
    Descriptor descriptor_;
    bool locked_ = false;
    bool keep_ = false;
};

}  // namespace knn
