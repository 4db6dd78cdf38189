#pragma once

#include "cluster/crew.hpp"

namespace knn {

/// Has a worker write a batch's merged lists, on their owners or else on rank 0, while the search goes on.
/// Its members are for the thread that directs the search.
class Delivery {
public:
    /// The arguments must outlive it. Only ranks that write need a sink.
    Delivery(Crew& crew, Backend& backend, ResultSink* sink);

    /// Call it before collect(), where a failure can still be agreed on.
    void allocate() { collected_.allocate(); }
    /// The one thread that may call the sink, or save a checkpoint.
    [[nodiscard]] Worker& writer() { return writer_; }

    // The rest are collective.

    /// Returns the lists of Crew::written_queries().
    std::span<Neighbor> collect(const Step& step);
    /// Collects a finished batch's lists, and begins to write them.
    void deliver(const Step& step);
    /// Waits until the sink has all that was delivered.
    void await_written();

private:
    Crew& crew_;
    ResultSink* sink_;
    /// Among several ranks: those lists, until the sink has let go of them.
    LazyBuffer<Neighbor> collected_;
    std::future<void> collected_written_;
    /// Last, so that it ends before anything that it uses.
    Worker writer_;
};

}  // namespace knn
