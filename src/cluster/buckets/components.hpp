#pragma once

#include "cluster/buckets/buckets.hpp"

namespace knn {

/// Collective. Finds the components of all rows, and gives the labels of this rank's own table to the task's
/// `labeller`. No rank needs memory for every row:
///
///     each bucket unites its own rows, and sends those near a later bucket there
///     each bucket finds which of its sets those visitors touch
///     every rank unites the few sets that touch another bucket's
///     each bucket sends its rows' labels to the ranks that brought them
void label_by_buckets(Buckets& buckets, const Task& task, const Caller& caller);

}  // namespace knn
