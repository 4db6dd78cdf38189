#pragma once

// How each rank's queries meet every rank's rows:
//
//     for each block of a rank's queries
//         search its own rows, which gives each query a limit
//         for each share of the block
//             send the share and its limits to every other rank, and receive theirs
//             search its own rows for those, within their limits
//             send back what was found, and merge what comes

#include "cluster/comm/group.hpp"
#include "index/own_rows.hpp"

namespace knn {

/// A rank with rows.
struct Host {
    const Group& group;
    OwnRows& rows;
    /// Of the whole index.
    int64_t columns;
    /// The memory for queries and answers on their way. It is the same on every rank.
    int64_t exchange_bytes;
    /// From its own rows to the whole index's.
    Renumbering row_number;
    /// As Group::agree().
    std::function<void(const std::function<void()>&)> agree;
};

/// Collective. Every rank has the same question, and a task for all of its queries.
void make_journey(const Host& host, const Task& task, const std::function<void(double)>& progress,
                  Statistics& statistics);

}  // namespace knn
