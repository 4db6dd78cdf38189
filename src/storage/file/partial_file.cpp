#include "storage/file/partial_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <thread>

#include "core/error.hpp"
#include "storage/file/output_path.hpp"

namespace knn {
namespace {

/// Returns errno, or 0.
int rename_file(const std::string& from, const std::string& to, bool replace) {
    if (!replace) {
        if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), RENAME_NOREPLACE) == 0) return 0;
        // NFS and Lustre lack the flag.
        if (errno == EEXIST || stamp_of(to)) return EEXIST;
    }
    return std::rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

/// False if another process holds the lock. A file system without locks counts as success.
bool lock_file(const Descriptor& file, std::chrono::milliseconds patience) {
    constexpr std::chrono::milliseconds pause(20);
    // flock() holds only within a node on GPFS, and a plain fcntl() lock would go when HDF5 closes the file.
    struct flock whole {};
    whole.l_type = F_WRLCK;
    for (; ::fcntl(file.number(), F_OFD_SETLK, &whole) != 0; patience -= pause) {
        if (errno != EAGAIN && errno != EACCES) return true;
        if (patience.count() <= 0) return false;
        std::this_thread::sleep_for(pause);
    }
    return true;
}

}  // namespace

PartialFile::PartialFile(std::string out, Options options)
    : WritableFile(partial_path(out)), out_(std::move(out)), options_(std::move(options)) {
    if (options_.model.empty()) options_.model = out_;
    open();
    if (!options_.takes_over) start_afresh();
}

void PartialFile::open() {
    constexpr int flags = O_RDWR | O_NOFOLLOW | O_CLOEXEC;
    // The last holder may rename or remove the file between our open and our lock.
    for (int attempt = 0; attempt < 8; ++attempt) {
        int number = ::open(path_.c_str(), flags | O_CREAT | O_EXCL, is_file(options_.model) ? 0600 : 0666);
        is_new_ = number >= 0;
        if (!is_new_ && errno == EEXIST) {
            number = ::open(path_.c_str(), flags);
            if (number < 0 && errno == ENOENT) continue;
        }
        if (number < 0) fail(errno);
        descriptor_ = Descriptor(number);
        if (!lock_file(descriptor_, options_.patience)) break;
        if (is_at_path()) return copy_permissions(S_IRUSR | S_IWUSR);
    }
    throw InputError(fmt::format(
        "Another search is writing {}: it holds the lock on {}. Wait for it to end, or choose another name.",
        out_, path_));
}

void PartialFile::start_afresh() {
    while (!is_new_) {
        if (is_at_path() && ::unlink(path_.c_str()) != 0) fail(errno);
        open();
    }
}

void PartialFile::copy_permissions(mode_t more) const {
    struct stat model {};
    if (::stat(options_.model.c_str(), &model) != 0) return;
    const int file = descriptor_.number();
    // What one group was allowed is never given to another.
    const bool has_group = ::fchown(file, static_cast<uid_t>(-1), model.st_gid) == 0;
    constexpr const char* list_name = "system.posix_acl_access";
    std::string list(XATTR_SIZE_MAX, '\0');
    const ssize_t bytes = ::getxattr(options_.model.c_str(), list_name, list.data(), list.size());
    bytes > 0 ? ::fsetxattr(file, list_name, list.data(), bytes, 0) : ::fremovexattr(file, list_name);
    ::fchmod(file, (model.st_mode & (has_group ? 0777U : 0707U)) | more);
}

PartialFile::~PartialFile() {
    if (!keep_ && is_at_path()) ::unlink(path_.c_str());
}

void PartialFile::truncate(int64_t bytes) const {
    if (::ftruncate(descriptor_.number(), bytes) != 0) fail(errno);
}

void PartialFile::reserve() {
    struct stat status {};
    if (::fstat(descriptor_.number(), &status) != 0) fail(errno);
    // Not posix_fallocate(), which falls back on writing to every block.
    while (::fallocate(descriptor_.number(), 0, 0, status.st_size) != 0) {
        if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG) fail(errno);
        if (errno != EINTR) return;
    }
}

void PartialFile::commit(OnFailure on_failure) {
    flush();
    copy_permissions(0);
    keep_ = on_failure == OnFailure::keep;
    if (const int cause = rename_file(path_, out_, options_.overwrite); cause != 0) {
        if (!keep_) fail(cause);
        throw Error(fmt::format("Cannot rename {} to {}: {}. It is complete, so rename it yourself.", path_,
                                out_, system_reason(cause)));
    }
    // Makes the rename durable. Not every file system can, and the file is in place regardless.
    const Descriptor folder(::open(folder_of(out_).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.number() >= 0) ::fsync(folder.number());
}

}  // namespace knn
