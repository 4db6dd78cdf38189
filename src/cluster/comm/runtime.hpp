#pragma once

#include <optional>
#include <string>

#include "cluster/comm/group.hpp"
#include "core/error.hpp"

namespace knn {

/// Owns MPI. A process makes at most one, before it starts any thread, and calls MPI from that thread alone.
/// It must outlive every group that comes from it. With no launcher, the world is one rank.
class MpiRuntime {
public:
    /// Throws Error if the library cannot serve a process that has threads.
    MpiRuntime();
    /// Collective.
    ~MpiRuntime();
    MpiRuntime(const MpiRuntime&) = delete;
    MpiRuntime& operator=(const MpiRuntime&) = delete;

    [[nodiscard]] const Group& world() const { return world_; }

    /// The message for one of several processes that a launcher started, but that MPI did not join. Each
    /// would do the whole job. Not collective.
    [[nodiscard]] std::optional<std::string> lone_rank() const;

    /// Ends every rank, for a failure that could not be agreed on. Not collective.
    [[noreturn]] void abort(ExitCode code) const;

private:
    Group world_;
};

/// False for all but the first of the processes that a launcher has started. It needs no MpiRuntime.
bool is_first_process();

/// MPICH's launcher gives all but the first process a standard input that stays silent and never ends. This
/// makes it an empty one, so that reading it cannot hang. It needs no MpiRuntime.
void end_unfed_input();

/// The MPI library's name and version, in one line. It needs no MpiRuntime.
std::string mpi_description();

}  // namespace knn
