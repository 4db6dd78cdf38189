#pragma once

// A stored result against the reference's lists, bit for bit.

#include <span>
#include <string>

#include "core/neighbor.hpp"
#include "storage/result/result_reader.hpp"

namespace knn::cli {

struct Differences {
    /// Queries whose lists differ.
    int64_t count = 0;
    /// The first such query's first differing entry, for a message.
    std::string first;
};

/// `expected` has one list for each of `queries`, which are row numbers.
Differences compare_lists(const ResultReader& result, std::span<const int64_t> queries,
                          std::span<const Neighbor> expected);

}  // namespace knn::cli
