#pragma once

#include <mpi.h>

#include "knn/index.hpp"

namespace knn {

/// An Index whose rows lie on all the ranks of a communicator, numbered in rank order.
///
/// The constructor, the destructor, add(), reset() and the searches are collective, and must be called on a
/// thread that may call MPI. Each rank brings its own rows and queries, of which it may have none, and gets
/// its own queries' answers. In a self-join its queries are its rows. An error on one rank is thrown on all.
/// size() counts the rows of all.
///
/// The ranks of a node take its GPUs in turn, and divide its cores and memory.
class DistributedIndex : public Index {
public:
    /// It works on a duplicate of `comm`. The caller starts MPI before, and ends it after the index is
    /// destroyed.
    DistributedIndex(MPI_Comm comm, const Rows& train, const IndexOptions& options = {});
};

}  // namespace knn
