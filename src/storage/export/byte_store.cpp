#include "storage/export/byte_store.hpp"

#include <algorithm>
#include <utility>

#include "core/units.hpp"

namespace knn {
namespace {

/// Reading through a gap this short costs less than another call.
constexpr int64_t longest_gap_bytes = 4 * kibibyte;
constexpr int64_t longest_read_bytes = mebibyte;

}  // namespace

void ByteStore::append(std::span<const std::byte> bytes) {
    size_ += std::ssize(bytes);
    if (size_ <= memory_bytes_) {
        // Growing would need the memory twice. What is only reserved costs none.
        memory_.reserve(memory_bytes_);
        memory_.insert(memory_.end(), bytes.begin(), bytes.end());
        return;
    }
    file_.append(std::exchange(memory_, {}));
    file_.append(bytes);
}

void ByteStore::gather(std::span<const RowRange> stretches, std::span<std::byte> out) const {
    std::vector<Request> requests;
    for (int64_t to = 0; const RowRange from : stretches) {
        if (file_.size() > 0) {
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
        file_.read(offset, std::span(window).first(bytes));
        for (size_t i = begin; i < end; ++i) {
            const auto [from, to] = requests[i];
            std::copy_n(window.begin() + (from.begin - offset), from.size(), out.begin() + to);
        }
    }
}

}  // namespace knn
