#pragma once

#include <mpi.h>

#include "cluster/comm/transport.hpp"

namespace knn {

/// Collective. It works on a duplicate of `comm`, so its messages never meet the caller's. It is used on a
/// thread that may call MPI. A rank that waits for the others sleeps.
std::shared_ptr<Transport> make_mpi_transport(MPI_Comm comm);

}  // namespace knn
