// The communicator's error handler ends the job, so no call's status is checked.

#include "cluster/comm/mpi_transport.hpp"

#include <algorithm>
#include <thread>
#include <vector>

#include "core/units.hpp"

namespace knn {
namespace {

/// Completes requests that move about `bytes`. MPI_Wait would spin, on a core that this rank's own threads or
/// another rank needs.
void complete(std::span<MPI_Request> requests, size_t bytes = 0) {
    // Data moves only inside MPI calls, so polling stays eager for as long as a slow link could need.
    constexpr double slow_bytes_per_second = 2e8;
    constexpr double longest_sleep_seconds = 1e-3;
    const double eager_seconds = 1e-4 + static_cast<double>(bytes) / slow_bytes_per_second;
    for (const Stopwatch watch;;) {
        // One call may advance a collective by just one of its stages.
        for (int poll = 0; poll < 8; ++poll) {
            int done = 0;
            MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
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

class MpiTransport final : public Transport {
public:
    /// Takes the communicator over.
    explicit MpiTransport(MPI_Comm comm) : comm_(comm) {
        MPI_Comm_set_errhandler(comm_, MPI_ERRORS_ARE_FATAL);
        MPI_Comm_rank(comm_, &rank_);
        MPI_Comm_size(comm_, &size_);
    }

    ~MpiTransport() override {
        // An index may be a local of a main() that ends in MPI_Finalize().
        int is_finalized = 0;
        MPI_Finalized(&is_finalized);
        if (is_finalized == 0) MPI_Comm_free(&comm_);
    }

    MpiTransport(const MpiTransport&) = delete;
    MpiTransport& operator=(const MpiTransport&) = delete;

    [[nodiscard]] int rank() const override { return rank_; }
    [[nodiscard]] int size() const override { return size_; }

    std::shared_ptr<Transport> node() override {
        MPI_Comm comm = MPI_COMM_NULL;
        MPI_Comm_split_type(comm_, MPI_COMM_TYPE_SHARED, rank_, MPI_INFO_NULL, &comm);
        return std::make_shared<MpiTransport>(comm);
    }

    void reduce(Reduction reduction, std::span<int64_t> values) override {
        reduce(reduction, values.data(), values.size(), MPI_INT64_T);
    }

    void reduce(Reduction reduction, std::span<double> values) override {
        reduce(reduction, values.data(), values.size(), MPI_DOUBLE);
    }

    void broadcast(int root, std::span<std::byte> bytes) override {
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Ibcast(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, root, comm_, &request);
        complete({&request, 1}, bytes.size());
    }

    void all_gather(std::span<std::byte> buffer, std::span<const Extent> parts) override {
        std::vector<int> counts;
        std::vector<int> offsets;
        for (const Extent& part : parts) {
            counts.push_back(static_cast<int>(part.bytes));
            offsets.push_back(static_cast<int>(part.offset));
        }
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_BYTE, buffer.data(), counts.data(), offsets.data(), MPI_BYTE,
                        comm_, &request);
        complete({&request, 1}, buffer.size());
    }

    void exchange(std::span<const Message> sent, std::span<const Message> received) override {
        std::vector<MPI_Request> requests;
        size_t bytes = 0;
        const auto start = [&](auto call, const Message& message) {
            call(message.bytes.data(), static_cast<int>(message.bytes.size()), MPI_BYTE, message.peer, 0,
                 comm_, &requests.emplace_back());
            bytes += message.bytes.size();
        };
        for (const Message& message : received) start(MPI_Irecv, message);
        for (const Message& message : sent) start(MPI_Isend, message);
        complete(requests, bytes);
    }

private:
    void reduce(Reduction reduction, void* values, size_t count, MPI_Datatype type) {
        MPI_Op operation = reduction == Reduction::sum   ? MPI_SUM
                           : reduction == Reduction::min ? MPI_MIN
                                                         : MPI_MAX;
        MPI_Request request = MPI_REQUEST_NULL;
        MPI_Iallreduce(MPI_IN_PLACE, values, static_cast<int>(count), type, operation, comm_, &request);
        complete({&request, 1}, count * sizeof(int64_t));
    }

    MPI_Comm comm_;
    int rank_ = 0;
    int size_ = 1;
};

}  // namespace

std::shared_ptr<Transport> make_mpi_transport(MPI_Comm comm) {
    MPI_Comm own = MPI_COMM_NULL;
    MPI_Comm_dup(comm, &own);
    return std::make_shared<MpiTransport>(own);
}

}  // namespace knn
