#pragma once

// Every question but the plain nearest, and that too where there are buckets, of tables that every rank can
// read:
//
//     for each block of queries
//         each rank asks its share, and gives the answers to the store
//
// Lists of any length go round twice: counting gives each its place, and then they are filled. Components are
// united block by block, and written at the end.

#include "cluster/block_plan.hpp"
#include "core/answer_store.hpp"

namespace knn {

/// Of a job that has come so far. A list of any length is half done when it has been counted.
Pairs pairs_done(const Job& job, const Front& front);

/// Collective. Goes on from `front`, which is the same on every rank, and is what the store was last
/// given to save. The store of `stopping` is not used. Throws AgreedError.
SearchReport run_blocks(const Group& group, Backend& backend, const Job& job, const BlockPlan& plan,
                        AnswerStore& store, const Front& front = {}, const ProgressCallback& progress = {},
                        const Stopping& stopping = {});

}  // namespace knn
