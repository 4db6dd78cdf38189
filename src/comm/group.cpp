// A group's make-up, and the collectives on small values. The bulk transfers are in transfers.cpp.

#include "comm/group.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <new>
#include <thread>

#include "comm/communicator.hpp"

namespace knn {
namespace {

template <class Number>
void reduce_in_place(MPI_Comm comm, Reduction reduction, std::span<Number> values, MPI_Datatype type) {
    MPI_Op operation = MPI_SUM;
    if (reduction == Reduction::min) operation = MPI_MIN;
    if (reduction == Reduction::max) operation = MPI_MAX;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), mpi_count(std::ssize(values)), type, operation, comm,
                   &request);
    complete(request);
}

std::byte* bytes_of(std::string& text) {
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

int mpi_count(int64_t count) {
    if (count < 0 || count > std::numeric_limits<int>::max()) {
        throw Error(fmt::format("a count of {} is beyond MPI's range. Please report this as a bug.", count));
    }
    return static_cast<int>(count);
}

void complete(MPI_Request& request, int64_t bytes) {
    // Data moves only inside MPI calls, so polling stays eager for as long as a slow link could need.
    constexpr double slow_bytes_per_second = 2e8;
    constexpr double longest_sleep_seconds = 1e-3;
    const double eager_seconds = 1e-4 + static_cast<double>(bytes) / slow_bytes_per_second;
    for (const Stopwatch watch;;) {
        // One call may advance a collective by just one of its stages.
        for (int poll = 0; poll < 8; ++poll) {
            int done = 0;
            MPI_Test(&request, &done, MPI_STATUS_IGNORE);
            if (done != 0) return;
        }
        const double overdue_seconds = watch.seconds() - eager_seconds;
        if (overdue_seconds <= 0) {
            std::this_thread::yield();
        } else {
            std::this_thread::sleep_for(
                std::chrono::duration<double>(std::min(overdue_seconds / 8, longest_sleep_seconds)));
        }
    }
}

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

Group::Group(std::shared_ptr<const Communicator> communicator) : communicator_(std::move(communicator)) {
    MPI_Comm_rank(communicator_->handle, &rank_);
    MPI_Comm_size(communicator_->handle, &size_);
}

Group Group::with_piece_bytes(int64_t bytes) const {
    Group group = *this;
    group.piece_bytes_ = mpi_count(std::max<int64_t>(bytes, 1));
    return group;
}

Group Group::node() const {
    if (size_ == 1) return *this;
    // The split has no non-blocking form, so the waiting is done before it.
    barrier();
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split_type(communicator_->handle, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &comm);
    return Group(std::make_shared<Communicator>(comm)).with_piece_bytes(piece_bytes_);
}

void Group::barrier() const {
    if (size_ == 1) return;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibarrier(communicator_->handle, &request);
    complete(request);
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
    const int teller = mpi_count(reduce(Reduction::min, failed_rank));
    if (teller == size_) return;
    broadcast_from(teller, std::as_writable_bytes(std::span(&code, 1)));
    throw AgreedError(broadcast_from(teller, std::move(message)), code);
}

std::string Group::broadcast_from(int root, std::string text) const {
    size_t length = text.size();
    broadcast_from(root, std::as_writable_bytes(std::span(&length, 1)));
    text.resize(length);
    broadcast_from(root, {bytes_of(text), length});
    return text;
}

std::vector<std::string> Group::gather(const std::string& text) const {
    const std::vector<Extent> parts = packed(all_gather_values<int64_t>(std::ssize(text)));
    std::string whole = is_root() ? room_for(parts) : "";
    gather(reinterpret_cast<const std::byte*>(text.data()), bytes_of(whole), parts);
    return is_root() ? split(whole, parts) : std::vector<std::string>();
}

std::vector<std::string> Group::all_gather(const std::string& text) const {
    const std::vector<Extent> parts = packed(all_gather_values<int64_t>(std::ssize(text)));
    std::string whole = room_for(parts);
    std::ranges::copy(text, whole.begin() + parts[rank_].offset);
    all_gather_in_place(bytes_of(whole), parts);
    return split(whole, parts);
}

void Group::reduce(Reduction reduction, std::span<int64_t> values) const {
    if (size_ > 1) reduce_in_place(communicator_->handle, reduction, values, MPI_INT64_T);
}

void Group::reduce(Reduction reduction, std::span<double> values) const {
    if (size_ > 1) reduce_in_place(communicator_->handle, reduction, values, MPI_DOUBLE);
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
