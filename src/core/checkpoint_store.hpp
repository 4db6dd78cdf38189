#pragma once

#include <span>
#include <vector>

#include "core/neighbor.hpp"
#include "core/rows.hpp"

namespace knn {

/// Queries whose lists are unfinished. It says nothing of ranks, batches or devices.
struct WorkItem {
    /// Numbered as the rows of the result are.
    RowRange queries;
    /// The training rows that they have yet to meet: ascending, not empty, and apart.
    std::vector<RowRange> rows_left;
    /// They have met others, and the store holds their lists among those.
    bool has_lists = false;

    bool operator==(const WorkItem&) const = default;
};

/// Keeps what a search has yet to do, so that it outlives the process. It may use a few megabytes of its own.
/// The const members may be called on several threads at once; save() overlaps no other call, nor the sink's.
class CheckpointStore {
public:
    virtual ~CheckpointStore() = default;

    /// Merges the stored lists of `queries`, which lie within one item that has lists, into `lists`.
    virtual void merge_stored(RowRange queries, std::span<Neighbor> lists) const = 0;

    /// Gives the last entry of each of those lists.
    virtual void read_limits(RowRange queries, std::span<Neighbor> limits) const = 0;

    /// Replaces what is stored with `work`, whose items ascend. The sink has the lists of all other queries.
    /// `first_lists` are those of some items at the front, perhaps none. Any other item's are stored already.
    /// Where owners write, it is collective, and the ranks' `first_lists` follow one another.
    virtual void save(std::span<const WorkItem> work, std::span<const Neighbor> first_lists) = 0;
};

}  // namespace knn
