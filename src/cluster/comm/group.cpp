#include "cluster/comm/group.hpp"

#include <algorithm>
#include <limits>
#include <new>
#include <tuple>

namespace knn {
namespace {

int64_t end_of(Extent extent) {
    return extent.offset + extent.bytes;
}

std::byte* data_of(std::string& text) {
    return reinterpret_cast<std::byte*>(text.data());
}

std::string room_for(const std::vector<Extent>& parts) {
    std::string room(parts.back().offset + parts.back().bytes, '\0');
    return room;
}

std::vector<std::string> split(const std::string& whole, const std::vector<Extent>& parts) {
    std::vector<std::string> texts;
    texts.reserve(parts.size());
    for (const Extent& part : parts) texts.push_back(whole.substr(part.offset, part.bytes));
    return texts;
}

}  // namespace

Error current_error() {
    try {
        throw;
    } catch (const Error& error) {
        return error;
    } catch (const std::bad_alloc&) {
        return Error("out of memory. Lower --memory, run fewer ranks on each node, or give the job more.");
    } catch (const std::exception& error) {
        return Error(error.what());
    } catch (...) {
        return Error("an unknown exception was thrown. Please report this as a bug.");
    }
}

Group::Group(std::shared_ptr<Transport> transport)
    : transport_(std::move(transport)),
      received_bytes_(std::make_shared<int64_t>()),
      rank_(transport_->rank()),
      size_(transport_->size()) {}

Group Group::with_piece_bytes(int64_t bytes) const {
    if (bytes > std::numeric_limits<int>::max())
        throw Error("MPI cannot count the bytes of so large a message.");
    Group group = *this;
    group.piece_bytes_ = std::max<int64_t>(bytes, 1);
    return group;
}

Group Group::node() const {
    if (size_ == 1) return *this;
    // MPI's split has no non-blocking form, so the waiting is done before it.
    barrier();
    return Group(transport_->node()).with_piece_bytes(piece_bytes_);
}

void Group::barrier() const {
    std::ignore = reduce(Reduction::max, int64_t{0});
}

void Group::agree(const std::function<void()>& work) const {
    int64_t failed_rank = size_;
    ExitCode code = ExitCode::done;
    std::string message;
    try {
        work();
    } catch (...) {
        const Error error = current_error();
        failed_rank = rank_;
        code = error.code();
        message = error.what();
    }
    const auto teller = static_cast<int>(reduce(Reduction::min, failed_rank));
    if (teller == size_) return;
    broadcast_from(teller, std::as_writable_bytes(std::span(&code, 1)));
    throw AgreedError(broadcast_from(teller, std::move(message)), code);
}

void Group::broadcast_from(int root, std::span<std::byte> bytes) const {
    if (size_ == 1) return;
    if (rank_ != root) *received_bytes_ += std::ssize(bytes);
    for (int64_t done = 0; done < std::ssize(bytes); done += piece_bytes_)
        transport_->broadcast(root, bytes.subspan(done, std::min(std::ssize(bytes) - done, piece_bytes_)));
}

std::string Group::broadcast_from(int root, std::string text) const {
    size_t length = text.size();
    broadcast_from(root, std::as_writable_bytes(std::span(&length, 1)));
    text.resize(length);
    broadcast_from(root, {data_of(text), length});
    return text;
}

std::vector<std::string> Group::gather(const std::string& text) const {
    const std::vector<Extent> parts = packed(all_gather_values<int64_t>(std::ssize(text)));
    std::string whole = is_root() ? room_for(parts) : "";
    gather(reinterpret_cast<const std::byte*>(text.data()), data_of(whole), parts);
    return is_root() ? split(whole, parts) : std::vector<std::string>();
}

std::vector<std::string> Group::all_gather(const std::string& text) const {
    const std::vector<Extent> parts = packed(all_gather_values<int64_t>(std::ssize(text)));
    std::string whole = room_for(parts);
    std::ranges::copy(text, whole.begin() + parts[rank_].offset);
    all_gather_in_place(data_of(whole), parts);
    return split(whole, parts);
}

void Group::all_gather_in_place(std::byte* buffer, std::span<const Extent> parts) const {
    if (size_ == 1) return;
    *received_bytes_ += end_of(parts.back()) - parts.front().offset - parts[rank_].bytes;
    std::vector<Extent> window(size_);
    for (int64_t begin = parts.front().offset; begin < end_of(parts.back()); begin += piece_bytes_) {
        const int64_t end = std::min(begin + piece_bytes_, end_of(parts.back()));
        std::ranges::transform(parts, window.begin(), [&](Extent part) {
            const int64_t first = std::clamp(part.offset, begin, end);
            return Extent{first - begin, std::clamp(end_of(part), begin, end) - first};
        });
        transport_->all_gather({buffer + begin, buffer + end}, window);
    }
}

void Group::gather(const std::byte* part, std::byte* whole, std::span<const Extent> parts) const {
    std::vector<Extent> sent(size_);
    sent[0].bytes = parts[rank_].bytes;
    const std::vector<Extent> nothing(size_);
    all_to_all(part, sent, whole, is_root() ? parts : nothing);
}

void Group::scatter_in_place(std::byte* buffer, std::span<const Extent> parts) const {
    std::vector<Extent> sent(size_);
    std::vector<Extent> received(size_);
    if (is_root()) {
        std::ranges::copy(parts.subspan(1), sent.begin() + 1);
    } else {
        received[0].bytes = parts[rank_].bytes;
    }
    all_to_all(buffer, sent, buffer, received);
}

void Group::all_to_all(const std::byte* source, std::span<const Extent> sent, std::byte* target,
                       std::span<const Extent> received) const {
    if (sent[rank_].bytes > 0)
        std::copy_n(source + sent[rank_].offset, sent[rank_].bytes, target + received[rank_].offset);
    if (size_ == 1) return;
    const auto messages = [&](std::byte* buffer, std::span<const Extent> extents) {
        std::vector<Transport::Message> all;
        // Each rank begins with the one after it, so that they do not all send to one at once.
        for (int step = 1; step < size_; ++step) {
            const int peer = (rank_ + step) % size_;
            for (int64_t at = extents[peer].offset; at < end_of(extents[peer]); at += piece_bytes_)
                all.push_back(
                    {peer, {buffer + at, buffer + std::min(at + piece_bytes_, end_of(extents[peer]))}});
        }
        return all;
    };
    const std::vector<Transport::Message> incoming = messages(target, received);
    for (const Transport::Message& message : incoming) *received_bytes_ += std::ssize(message.bytes);
    transport_->exchange(messages(const_cast<std::byte*>(source), sent), incoming);
}

void Group::reduce(Reduction reduction, std::span<int64_t> values) const {
    if (size_ > 1) transport_->reduce(reduction, values);
}

void Group::reduce(Reduction reduction, std::span<double> values) const {
    if (size_ > 1) transport_->reduce(reduction, values);
}

std::vector<Extent> Group::packed(const std::vector<int64_t>& sizes) {
    std::vector<Extent> extents;
    extents.reserve(sizes.size());
    int64_t offset = 0;
    for (const int64_t bytes : sizes) {
        extents.push_back({offset, bytes});
        offset += bytes;
    }
    return extents;
}

}  // namespace knn
