#pragma once

// Private to src/comm. MPI's default error handler ends the job, so no call's status is checked.

#include <mpi.h>

#include <cstdint>

namespace knn {

struct Communicator {
    explicit Communicator(MPI_Comm comm) : handle(comm) {}
    ~Communicator() {
        if (handle != MPI_COMM_WORLD) MPI_Comm_free(&handle);
    }
    Communicator(const Communicator&) = delete;
    Communicator& operator=(const Communicator&) = delete;

    MPI_Comm handle;
    mutable int64_t received_bytes = 0;
};

/// MPI counts in int. Throws Error where that would lose anything.
int mpi_count(int64_t count);

/// Completes a request that moves about `bytes`. MPI_Wait would spin, on a core that this rank's own threads
/// or another rank needs.
void complete(MPI_Request& request, int64_t bytes = 0);

}  // namespace knn
