// The collectives that move any amount of data. MPI's counts and displacements are int, so each goes in
// pieces.

#include <algorithm>

#include "comm/communicator.hpp"
#include "comm/group.hpp"

namespace knn {
namespace {

int64_t end_of(Extent extent) {
    return extent.offset + extent.bytes;
}

int64_t bytes_of_others(std::span<const Extent> parts, int rank) {
    int64_t bytes = -parts[rank].bytes;
    for (const Extent& part : parts) bytes += part.bytes;
    return bytes;
}

/// What each rank's part has inside one window of a buffer, with displacements from the window's start.
struct Window {
    Window(std::span<const Extent> parts, int64_t begin, int64_t bytes) {
        for (const Extent& part : parts) {
            const int64_t first = std::clamp(part.offset, begin, begin + bytes);
            const int64_t last = std::clamp(end_of(part), begin, begin + bytes);
            counts.push_back(mpi_count(last - first));
            displacements.push_back(mpi_count(first - begin));
            filled_bytes += last - first;
        }
    }

    std::vector<int> counts;
    std::vector<int> displacements;
    int64_t filled_bytes = 0;
};

/// One piece of each extent, as MPI_Alltoallw takes it. A datatype can hold a 64-bit offset where a
/// displacement cannot, which spares copying the pieces together.
struct Pieces {
    Pieces(std::span<const Extent> extents, int64_t done_bytes, int64_t piece_bytes)
        : counts(extents.size(), 0), types(extents.size(), MPI_BYTE) {
        for (size_t peer = 0; peer < extents.size(); ++peer) {
            const int length =
                mpi_count(std::clamp<int64_t>(extents[peer].bytes - done_bytes, 0, piece_bytes));
            if (length == 0) continue;
            const MPI_Aint offset = extents[peer].offset + done_bytes;
            MPI_Type_create_hindexed(1, &length, &offset, MPI_BYTE, &types[peer]);
            MPI_Type_commit(&types[peer]);
            counts[peer] = 1;
            bytes += length;
        }
    }
    ~Pieces() {
        for (MPI_Datatype& type : types) {
            if (type != MPI_BYTE) MPI_Type_free(&type);
        }
    }
    Pieces(const Pieces&) = delete;
    Pieces& operator=(const Pieces&) = delete;

    std::vector<int> counts;
    std::vector<MPI_Datatype> types;
    int64_t bytes = 0;
};

}  // namespace

int64_t Group::received_bytes() const {
    return communicator_ ? communicator_->received_bytes : 0;
}

void Group::broadcast_from(int root, std::span<std::byte> bytes) const {
    if (size_ == 1) return;
    if (rank_ != root) communicator_->received_bytes += std::ssize(bytes);
    for (int64_t done = 0; done < std::ssize(bytes); done += piece_bytes_) {
        const int count = mpi_count(std::min(std::ssize(bytes) - done, piece_bytes_));
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibcast(bytes.data() + done, count, MPI_BYTE, root, communicator_->handle, &request);
        complete(request, count);
    }
}

void Group::all_gather_in_place(std::byte* buffer, std::span<const Extent> parts) const {
    if (size_ == 1) return;
    communicator_->received_bytes += bytes_of_others(parts, rank_);
    for (int64_t begin = parts.front().offset; begin < end_of(parts.back()); begin += piece_bytes_) {
        const Window window(parts, begin, piece_bytes_);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, buffer + begin, window.counts.data(),
                        window.displacements.data(), MPI_BYTE, communicator_->handle, &request);
        complete(request, window.filled_bytes);
    }
}

void Group::gather(const std::byte* part, std::byte* whole, std::span<const Extent> parts) const {
    if (size_ == 1) {
        std::copy_n(part, parts[0].bytes, whole + parts[0].offset);
        return;
    }
    if (is_root()) communicator_->received_bytes += bytes_of_others(parts, rank_);
    for (int64_t begin = parts.front().offset; begin < end_of(parts.back()); begin += piece_bytes_) {
        const Window window(parts, begin, piece_bytes_);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Igatherv(part, window.counts[rank_], MPI_BYTE, is_root() ? whole + begin : nullptr,
                     window.counts.data(), window.displacements.data(), MPI_BYTE, 0, communicator_->handle,
                     &request);
        complete(request, window.filled_bytes);
        part += window.counts[rank_];
    }
}

void Group::scatter_in_place(std::byte* buffer, std::span<const Extent> parts) const {
    if (size_ == 1) return;
    std::vector<Extent> sent(size_);
    std::vector<Extent> received(size_);
    std::byte unused{};
    if (is_root()) {
        std::ranges::copy(parts.subspan(1), sent.begin() + 1);
        all_to_all(buffer, sent, &unused, received);
    } else {
        received[0].bytes = parts[rank_].bytes;
        all_to_all(&unused, sent, buffer, received);
    }
}

void Group::all_to_all(const std::byte* source, std::span<const Extent> sent, std::byte* target,
                       std::span<const Extent> received) const {
    if (size_ == 1) {
        std::copy_n(source + sent[0].offset, sent[0].bytes, target + received[0].offset);
        return;
    }
    communicator_->received_bytes += bytes_of_others(received, rank_);
    const int64_t longest_bytes = reduce(Reduction::max, std::ranges::max(sent, {}, &Extent::bytes).bytes);
    const std::vector<int> no_displacements(size_, 0);
    for (int64_t done = 0; done < longest_bytes; done += piece_bytes_) {
        const Pieces out(sent, done, piece_bytes_);
        const Pieces in(received, done, piece_bytes_);
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ialltoallw(source, out.counts.data(), no_displacements.data(), out.types.data(), target,
                       in.counts.data(), no_displacements.data(), in.types.data(), communicator_->handle,
                       &request);
        complete(request, out.bytes + in.bytes);
    }
}

}  // namespace knn
