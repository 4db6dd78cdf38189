#pragma once

#include <span>

#include "core/neighbor.hpp"
#include "core/rows.hpp"

namespace knn {

/// Receives finished lists, and stores each entry's row and distance_of_key().
class ResultSink {
public:
    virtual ~ResultSink() = default;

    /// One list for each of `queries`. Intervals come in any order, one call at a time. It may use up to
    /// `threads` threads, and a few megabytes of its own.
    virtual void write(RowRange queries, std::span<const Neighbor> lists, int threads) = 0;
};

}  // namespace knn
