#pragma once

// POSIX files and paths.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

namespace knn {

/// One state of a file. It holds no device number, because those differ between nodes.
struct FileStamp {
    uint64_t inode = 0;
    int64_t bytes = 0;
    int64_t modified_ns = 0;
    /// Of its content or its permissions. Unlike the time above, no program can set it back.
    int64_t changed_ns = 0;

    bool operator==(const FileStamp&) const = default;
};

/// Owns a file descriptor, which is negative for none.
class Descriptor {
public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
    Descriptor& operator=(Descriptor&& other) noexcept {
        std::swap(number_, other.number_);
        return *this;
    }
    ~Descriptor();

    [[nodiscard]] int number() const { return number_; }

private:
    int number_;
};

/// A regular file, open for reading. Throws InputError.
class InputFile {
public:
    explicit InputFile(std::string path);

    [[nodiscard]] const std::string& path() const { return path_; }
    /// As it was when opened.
    [[nodiscard]] FileStamp stamp() const { return stamp_; }

    /// Reads exactly `bytes`. Several threads may call it at once.
    void read(int64_t offset, int64_t bytes, std::byte* out) const;
    /// The first `bytes`, or all of a shorter file.
    [[nodiscard]] std::string head(int64_t bytes) const;

private:
    std::string path_;
    Descriptor descriptor_;
    FileStamp stamp_;
};

/// Follows links. Empty if there is no such file.
std::optional<FileStamp> stamp_of(const std::string& path);

/// A file's device and inode, which tell it from others within one node.
using FileId = std::pair<uint64_t, uint64_t>;
/// Follows links. Empty if there is no such file.
std::optional<FileId> id_of(const std::string& path);

bool is_folder(const std::string& path);
/// Whether something other than a folder is there.
bool is_file(const std::string& path);
/// Whether both exist and are one file, by any link.
bool same_file(const std::string& a, const std::string& b);

/// Keeps the links in the path, unless a ".." follows one.
std::string absolute_path(const std::string& path);
/// "." for a bare name.
std::string folder_of(const std::string& path);
/// In lower case, with its dot.
std::string extension_of(const std::string& path);

/// The text of an errno value.
std::string system_reason(int number);

}  // namespace knn
