#include "storage/file/file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <system_error>

#include "core/error.hpp"

namespace knn {
namespace {

int64_t nanoseconds(timespec time) {
    // Unsigned, because a date may lie beyond what 63 bits of nanoseconds hold.
    return static_cast<int64_t>(static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec);
}

FileStamp stamp_from(const struct stat& status) {
    return {status.st_ino, status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

}  // namespace

Descriptor::~Descriptor() {
    if (number_ >= 0) ::close(number_);
}

InputFile::InputFile(std::string path) : path_(std::move(path)) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    descriptor_ = Descriptor(::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    struct stat status {};
    if (descriptor_.number() < 0 || ::fstat(descriptor_.number(), &status) != 0) {
        const int cause = errno;
        if (cause == EMFILE || cause == ENFILE) {
            throw Error(fmt::format("Cannot open {}: {}. Raise `ulimit -n`.", path_, system_reason(cause)));
        }
        throw InputError(fmt::format("Cannot open {}: {}. Check that every node can read it.", path_,
                                     system_reason(cause)));
    }
    if (!S_ISREG(status.st_mode)) {
        throw InputError(fmt::format("{} is not a regular file. Name a file on disk.", path_));
    }
    ::fcntl(descriptor_.number(), F_SETFL, 0);
    stamp_ = stamp_from(status);
}

void InputFile::read(int64_t offset, int64_t bytes, std::byte* out) const {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = ::pread(descriptor_.number(), out + done, bytes - done, offset + done);
        if (count > 0) {
            done += count;
        } else if (count == 0) {
            throw InputError(fmt::format(
                "{} was truncated during the search. Run it again once the file is whole.", path_));
        } else if (const int cause = errno; cause != EINTR) {
            throw Error(fmt::format("Cannot read {}: {}. Check the file and its file system.", path_,
                                    system_reason(cause)));
        }
    }
}

std::string InputFile::head(int64_t bytes) const {
    std::string text(std::min(bytes, stamp_.bytes), '\0');
    read(0, std::ssize(text), reinterpret_cast<std::byte*>(text.data()));
    return text;
}

std::optional<FileStamp> stamp_of(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return stamp_from(status);
}

std::optional<FileId> id_of(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return std::nullopt;
    return FileId(status.st_dev, status.st_ino);
}

bool is_folder(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_file(const std::string& path) {
    struct stat status {};
    return ::stat(path.c_str(), &status) == 0 && !S_ISDIR(status.st_mode);
}

bool same_file(const std::string& a, const std::string& b) {
    const std::optional<FileId> first = id_of(a);
    return first && first == id_of(b);
}

std::string absolute_path(const std::string& path) {
    std::filesystem::path result;
    for (const std::filesystem::path& part : std::filesystem::absolute(path)) {
        if (part == "..") {
            std::error_code ignored;
            if (is_symlink(result, ignored)) result = weakly_canonical(result);
            result = result.parent_path();
        } else if (part != ".") {
            result /= part;
        }
    }
    return result.string();
}

std::string folder_of(const std::string& path) {
    const std::string folder = std::filesystem::path(path).parent_path().string();
    return folder.empty() ? "." : folder;
}

std::string extension_of(const std::string& path) {
    std::string extension = std::filesystem::path(path).extension().string();
    std::ranges::transform(extension, extension.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    return extension;
}

std::string system_reason(int number) {
    return std::generic_category().message(number);
}

}  // namespace knn
