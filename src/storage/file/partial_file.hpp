#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>

#include "storage/file/writable_file.hpp"

namespace knn {

/// OUT.partial, locked for as long as this lives, and removed unless it is committed or kept.
/// The caller has run check_output_path().
///
/// No lock is certain on a cluster's file system. So a writer that starts afresh takes a new file, and never
/// writes into one that another may hold. That other then finds its file gone from the path, and fails.
class PartialFile final : public WritableFile {
public:
    /// What becomes of a whole file that cannot be renamed.
    enum class OnFailure { keep, remove };

    struct Options {
        bool overwrite = false;
        /// What a killed process left stays, until start_afresh().
        bool takes_over = false;
        /// How long to wait for another process's lock.
        std::chrono::milliseconds patience{};
        /// The file whose permissions it gets, if that exists. Empty for OUT.
        std::string model;
    };

    /// Throws InputError if a live process holds the file.
    PartialFile(std::string out, Options options);
    PartialFile(const PartialFile&) = delete;
    PartialFile& operator=(const PartialFile&) = delete;
    ~PartialFile() override;

    [[nodiscard]] const std::string& out() const { return out_; }
    /// Replaces what an earlier process left by an empty file.
    void start_afresh();

    /// Whether it outlives this object.
    void keep(bool is_kept) { keep_ = is_kept; }

    void truncate(int64_t bytes) const;
    /// Claims disk space for the file's whole length, where the file system can.
    void reserve();
    /// Flushes, and renames to OUT.
    void commit(OnFailure on_failure = OnFailure::keep);

private:
    void open();
    /// With `more` permissions besides.
    void copy_permissions(mode_t more) const;

    std::string out_;
    Options options_;
    bool is_new_ = false;
    bool keep_ = false;
};

}  // namespace knn
