#pragma once

// A stored result of any kind against the reference, bit for bit.

#include <string>

#include "cluster/block_plan.hpp"
#include "storage/result/result_reader.hpp"

namespace knn::cli {

struct Differences {
    /// Queries whose answers differ.
    int64_t count = 0;
    /// How one of the first does, for a message.
    std::string first;
};

/// Collective. Recomputes `sample` of the queries of the job, which is the result's. Components are
/// recomputed only if the sample is all rows; otherwise a row's label is checked against those of its
/// neighbours.
Differences compare_result(const Group& group, const ResultReader& result, const Job& job, int64_t sample,
                           int threads, const ProgressCallback& progress = {});

}  // namespace knn::cli
