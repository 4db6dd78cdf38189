#include "knn/distributed.hpp"

#include <stdexcept>

#include "cluster/comm/mpi_transport.hpp"
#include "cluster/spread_engine.hpp"

namespace knn {
namespace {

std::shared_ptr<Transport> transport_over(MPI_Comm comm) {
    int is_started = 0;
    int is_ended = 0;
    MPI_Initialized(&is_started);
    MPI_Finalized(&is_ended);
    if (is_started == 0 || is_ended != 0)
        throw std::invalid_argument("MPI is not running. Make the index between MPI_Init and MPI_Finalize.");
    int is_inter = 0;
    if (comm != MPI_COMM_NULL) MPI_Comm_test_inter(comm, &is_inter);
    if (comm == MPI_COMM_NULL || is_inter != 0)
        throw std::invalid_argument(
            "the communicator is null, or joins two groups. Pass one to which this rank belongs.");
    return make_mpi_transport(comm);
}

}  // namespace

DistributedIndex::DistributedIndex(MPI_Comm comm, const Rows& train, const IndexOptions& options)
    : Index(spread_index(transport_over(comm), train, options)) {}

}  // namespace knn
