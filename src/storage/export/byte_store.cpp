#include "storage/export/byte_store.hpp"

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
constexpr int64_t longest_gap_bytes = 4 * kibibyte;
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

void ByteStore::append(std::span<const std::byte> bytes) {
    size_ += std::ssize(bytes);
    if (size_ <= memory_bytes_) {
        // Growing would need the memory twice. What is only reserved costs none.
        memory_.reserve(memory_bytes_);
        memory_.insert(memory_.end(), bytes.begin(), bytes.end());
        return;
    }
    if (file_.number() < 0) {
        std::string path = folder_ + "/.knn_mpi.XXXXXX";
        const int number = ::mkstemp(path.data());
        if (number < 0) fail(errno);
        file_ = Descriptor(number);
        ::unlink(path.c_str());
        write(std::exchange(memory_, {}));
    }
    write(bytes);
}

void ByteStore::write(std::span<const std::byte> bytes) const {
    const int cause = transfer_all(std::ssize(bytes), [&](int64_t done) {
        return ::write(file_.number(), &bytes[done], bytes.size() - done);
    });
    if (cause != 0) fail(cause);
}

void ByteStore::gather(std::span<const RowRange> stretches, std::span<std::byte> out) const {
    std::vector<Request> requests;
    for (int64_t to = 0; const RowRange from : stretches) {
        if (file_.number() >= 0) {
            requests.push_back({from, to});
        } else {
            std::copy_n(memory_.begin() + from.begin, from.size(), out.begin() + to);
        }
        to += from.size();
    }
    gather_from_file(std::move(requests), out);
}

void ByteStore::gather_rows(std::span<const int64_t> rows, int64_t first, std::span<std::byte> out) const {
    if (rows.empty()) return;
    const int64_t bytes = std::ssize(out) / std::ssize(rows);
    std::vector<RowRange> stretches;
    stretches.reserve(rows.size());
    for (const int64_t row : rows) stretches.push_back({(row - first) * bytes, (row - first + 1) * bytes});
    gather(stretches, out);
}

void ByteStore::gather_from_file(std::vector<Request> requests, std::span<std::byte> out) const {
    std::ranges::sort(requests, {}, [](const Request& request) { return request.from.begin; });
    std::vector<std::byte> window;
    for (size_t begin = 0, end = 0; begin < requests.size(); begin = end) {
        const int64_t offset = requests[begin].from.begin;
        int64_t bytes = 0;
        for (; end < requests.size(); ++end) {
            const RowRange from = requests[end].from;
            if (from.begin - offset > std::min(bytes + longest_gap_bytes, longest_read_bytes)) break;
            bytes = std::max(bytes, from.end - offset);
        }
        if (std::ssize(window) < bytes) window.resize(bytes);
        const int cause = transfer_all(bytes, [&](int64_t done) {
            return ::pread(file_.number(), &window[done], bytes - done, offset + done);
        });
        if (cause != 0) fail(cause);
        for (size_t i = begin; i < end; ++i) {
            const auto [from, to] = requests[i];
            std::copy_n(window.begin() + (from.begin - offset), from.size(), out.begin() + to);
        }
    }
}

void ByteStore::fail(int cause) const {
    throw Error(
        fmt::format("Cannot keep a temporary file in {}: {}. Make room, or write the output elsewhere.",
                    folder_, system_reason(cause)));
}

}  // namespace knn
