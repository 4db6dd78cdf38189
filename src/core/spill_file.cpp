#include "core/spill_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "core/error.hpp"

namespace knn {

SpillFile::SpillFile(SpillFile&& other) noexcept
    : folder_(std::move(other.folder_)),
      remedy_(std::move(other.remedy_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      size_(other.size_) {}

SpillFile::~SpillFile() {
    if (descriptor_ >= 0) ::close(descriptor_);
}

template <typename Transfer>
void SpillFile::transfer_all(int64_t bytes, const Transfer& transfer) const {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = transfer(done);
        if (count == 0) fail(EIO);
        if (count < 0 && errno != EINTR) fail(errno);
        done += std::max<int64_t>(count, 0);
    }
}

void SpillFile::append(std::span<const std::byte> bytes) {
    if (descriptor_ < 0) {
        std::string path = folder_ + "/.knn_mpi.XXXXXX";
        descriptor_ = ::mkostemp(path.data(), O_CLOEXEC);
        if (descriptor_ < 0) fail(errno);
        ::unlink(path.c_str());
    }
    transfer_all(std::ssize(bytes), [&](int64_t done) {
        return ::pwrite(descriptor_, &bytes[done], bytes.size() - done, size_ + done);
    });
    size_ += std::ssize(bytes);
}

void SpillFile::read(int64_t offset, std::span<std::byte> out) const {
    transfer_all(std::ssize(out), [&](int64_t done) {
        return ::pread(descriptor_, &out[done], out.size() - done, offset + done);
    });
}

void SpillFile::fail(int cause) const {
    throw Error(fmt::format("Cannot keep a temporary file in {}: {}. {}", folder_,
                            std::generic_category().message(cause), remedy_));
}

}  // namespace knn
