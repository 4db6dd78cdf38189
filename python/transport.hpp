#pragma once

#include <nanobind/nanobind.h>

#include "cluster/comm/transport.hpp"

namespace knn::python {

/// Over a knn_mpi._comm.Transport, so that the module links no MPI and serves any. Call it with the GIL.
std::shared_ptr<Transport> transport_over(nanobind::object transport);

}  // namespace knn::python
