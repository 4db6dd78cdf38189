#include "storage/predict/row_store.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

/// Reading through a gap this short costs less than another call.
constexpr int64_t longest_gap_bytes = 16 * kibibyte;
constexpr int64_t longest_read_bytes = mebibyte;

/// Repeats `transfer(done)` until all bytes are done. Returns errno, or 0.
template <typename Transfer>
int transfer_all(int64_t bytes, const Transfer& transfer) {
    for (int64_t done = 0; done < bytes;) {
        const ssize_t count = transfer(done);
        if (count == 0) return EIO;
        if (count < 0 && errno != EINTR) return errno;
        done += std::max<int64_t>(count, 0);
    }
    return 0;
}

}  // namespace

RowStore::RowStore(RowRange rows, int64_t row_bytes, int64_t memory_bytes, const std::string& folder)
    : first_row_(rows.begin), row_bytes_(row_bytes), folder_(folder) {
    if (rows.size() <= memory_bytes / row_bytes) {
        memory_.reserve(rows.size() * row_bytes);
        return;
    }
    std::string path = folder + "/.knn_mpi.XXXXXX";
    const int number = ::mkstemp(path.data());
    if (number < 0) fail(errno);
    file_ = Descriptor(number);
    ::unlink(path.c_str());
}

void RowStore::append(std::span<const std::byte> bytes) {
    if (file_.number() < 0) {
        memory_.insert(memory_.end(), bytes.begin(), bytes.end());
        return;
    }
    const int cause = transfer_all(std::ssize(bytes), [&](int64_t done) {
        return ::write(file_.number(), &bytes[done], bytes.size() - done);
    });
    if (cause != 0) fail(cause);
}

void RowStore::gather(std::span<const int64_t> rows, std::span<std::byte> out) const {
    if (file_.number() >= 0) return gather_from_file(rows, out);
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
        std::copy_n(&memory_[offset_of(rows[i])], row_bytes_, &out[i * row_bytes_]);
    }
}

void RowStore::gather_from_file(std::span<const int64_t> rows, std::span<std::byte> out) const {
    struct Request {
        int64_t from;
        int64_t to;
    };
    std::vector<Request> requests(rows.size());
    for (int64_t i = 0; i < std::ssize(rows); ++i) requests[i] = {offset_of(rows[i]), i * row_bytes_};
    std::ranges::sort(requests, {}, &Request::from);

    std::vector<std::byte> window(longest_read_bytes + row_bytes_);
    for (size_t begin = 0, end = 0; begin < requests.size(); begin = end) {
        const int64_t offset = requests[begin].from;
        int64_t bytes = 0;
        for (; end < requests.size(); ++end) {
            const int64_t start = requests[end].from - offset;
            if (start > std::min(bytes + longest_gap_bytes, longest_read_bytes)) break;
            bytes = start + row_bytes_;
        }
        const int cause = transfer_all(bytes, [&](int64_t done) {
            return ::pread(file_.number(), &window[done], bytes - done, offset + done);
        });
        if (cause != 0) fail(cause);
        for (size_t i = begin; i < end; ++i) {
            std::copy_n(&window[requests[i].from - offset], row_bytes_, &out[requests[i].to]);
        }
    }
}

void RowStore::fail(int cause) const {
    throw Error(
        fmt::format("Cannot keep a temporary copy of the labels or targets in {}: {}. Make room, or write "
                    "the output elsewhere.",
                    folder_, system_reason(cause)));
}

}  // namespace knn
