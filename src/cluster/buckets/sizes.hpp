#pragma once

// How many buckets there are, and how a rank's memory is divided around them.

#include "cluster/comm/group.hpp"
#include "index/budget.hpp"
#include "scan/backend.hpp"

namespace knn {

/// What KNN_BUCKETS asks for. `spilled` makes several a rank, and keeps no mail in memory.
enum class Bucketing { off, on, spilled };

/// Throws InputError.
std::optional<Bucketing> forced_bucketing();

/// With fewer rows, sorting them into buckets saves too little to be worth a thought.
inline constexpr int64_t least_bucketed_rows = 1 << 16;

struct BucketSizes {
    /// For the tree of the bucket in hand.
    Budget held;
    /// For mail that waits.
    int64_t mail_bytes = 0;

    // These are the same on every rank.

    /// With one, its tree is built once. With more, each is built twice for every tour.
    int64_t buckets_a_rank = 1;
    /// For a batch of queries and its answers, and as much again for sorting them.
    int64_t work_bytes = 0;
    /// Of that, for a page.
    int64_t page_bytes = 0;

    /// The queries of a batch, where each has a row and so many entries.
    [[nodiscard]] int64_t batch_rows(int64_t row_bytes, int64_t entries) const;
    /// The same for a page, whatever the rows' type.
    [[nodiscard]] int64_t page_rows(int64_t columns, int64_t entries) const;
    /// The most pages of a rank that one tour should take.
    [[nodiscard]] int64_t tour_pages(int ranks) const;
};

/// The most rows whose trees stay on the back end within the budget. Each takes `row_bytes` of memory
/// besides.
int64_t most_tree_rows(const Backend& backend, Shape shape, const Budget& budget, int64_t row_bytes);

/// Collective. For so many rows over all ranks, as a Lens shows them. Empty if a rank's budget is too small.
std::optional<BucketSizes> size_buckets(const Group& group, const Backend& backend, const Shape& shape,
                                        int64_t rows, const Budget& budget);

}  // namespace knn
