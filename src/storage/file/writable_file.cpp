#include "storage/file/writable_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/error.hpp"

namespace knn {

WritableFile::WritableFile(const FileName& name)
    : path_(name.path), descriptor_(::open(path_.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC)) {
    if (descriptor_.number() < 0) fail(errno);
    if (this->name().inode != name.inode) throw_replaced(path_);
}

FileName WritableFile::name() const {
    struct stat held {};
    if (::fstat(descriptor_.number(), &held) != 0) fail(errno);
    return {absolute_path(path_), held.st_ino};
}

bool WritableFile::is_at_path() const {
    struct stat held {};
    struct stat named {};
    return ::fstat(descriptor_.number(), &held) == 0 && ::lstat(path_.c_str(), &named) == 0 &&
           held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

void WritableFile::fail(int cause) const {
    const bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
    throw Error(fmt::format("Cannot write {}: {}. {}", path_, system_reason(cause),
                            is_full ? "Make room on the disk or in the quota, or write elsewhere."
                                    : "Check the folder, or write elsewhere."));
}

void WritableFile::write(int64_t offset, const void* data, int64_t bytes) const {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = ::pwrite(descriptor_.number(), static_cast<const char*>(data) + done,
                                       bytes - done, offset + done);
        if (count > 0) {
            done += count;
        } else if (count == 0 || errno != EINTR) {
            fail(count == 0 ? ENOSPC : errno);
        }
    }
}

void WritableFile::start_flush() const {
    ::sync_file_range(descriptor_.number(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void WritableFile::flush() const {
    if (::fsync(descriptor_.number()) != 0 && errno != EINVAL) fail(errno);
    if (!is_at_path()) throw_replaced(path_);
}

void throw_replaced(const std::string& path) {
    throw Error(
        fmt::format("{} was removed or replaced while it was being written, perhaps by another job with "
                    "the same output. If there is none, run again.",
                    path));
}

bool is_on_parallel_file_system(const std::string& folder) {
    constexpr uint32_t lustre = 0x0BD00BD0;
    constexpr uint32_t gpfs = 0x47504653;
    constexpr uint32_t beegfs = 0x19830326;
    constexpr uint32_t ceph = 0x00C36400;
    constexpr uint32_t panfs = 0xAAD7AAEA;
    struct statfs status {};
    return ::statfs(folder.c_str(), &status) == 0 &&
           std::ranges::count(std::array{lustre, gpfs, beegfs, ceph, panfs},
                              static_cast<uint32_t>(status.f_type)) > 0;
}

}  // namespace knn
