#pragma once

// How a search is cut into batches, rounds and chunks so that it fits every rank's budgets.

#include <array>
#include <optional>
#include <vector>

#include "backend/backend.hpp"
#include "core/checkpoint_store.hpp"
#include "search/budget.hpp"

namespace knn {

/// Each may be any number from 1 up, and none affects the result.
struct PlanOverrides {
    std::optional<int64_t> chunk_rows;
    std::optional<int64_t> batch_rows;
    /// The most training rows that a rank scans between two merges.
    std::optional<int64_t> round_rows;
};

/// What the plan must know of one rank.
struct RankResources {
    Budget budget;
    Footprint footprint;
    /// Entry i is both sources' RowSource::scratch_bytes() on reader_threads(i) threads.
    std::array<int64_t, 12> scratch_bytes{};

    /// The rank's threads, halved so many times. The last entry of scratch_bytes is always for one thread.
    [[nodiscard]] int reader_threads(size_t halvings) const;
};

struct PlanRequest {
    Shape shape;
    int64_t train_rows = 0;
    int64_t query_rows = 0;
    PlanOverrides overrides;
    /// One entry a rank.
    std::vector<RankResources> ranks;
    /// Of the training rows that are used.
    int64_t first_train_row = 0;
    /// For a resumed search: the queries are not one stretch, so there are two batches at least.
    bool several_items = false;
    /// As in Plan.
    bool scattered = false;
};

struct RankPlan {
    /// The training rows that this rank scans. It may be empty.
    RowRange part;
    Sizes sizes;
    /// The part stays in host memory once it has been read.
    bool cached = false;
    /// Buffers in the read-ahead ring. 0 if the part is cached.
    int64_t ring_chunks = 0;
    /// Training rows given to Backend::configure().
    int64_t sample_rows = 0;
    /// How often the part is read from its source.
    int64_t passes = 0;

    int threads = 1;
    /// Fewer than `threads` where a source's scratch memory would crowd out the search.
    int reader_threads = 1;
    /// The most that the search uses of each budget.
    int64_t memory_bytes = 0;
    int64_t device_bytes = 0;
};

struct Plan {
    Shape shape;
    int64_t train_rows = 0;
    int64_t query_rows = 0;

    /// Every batch but the last has this many queries.
    int64_t batch_rows = 1;
    int64_t batches = 0;
    /// For each batch. In round r a rank scans even_part(part, rounds, r).
    int64_t rounds = 1;
    /// One entry a rank.
    std::vector<RankPlan> ranks;
    /// A resumed batch may have several runs on a rank, whatever `rounds` says.
    bool scattered = false;

    /// plan_search() adds these two. Row i of the result belongs to query first_query_row + i.
    int64_t first_query_row = 0;
    std::vector<WorkItem> work;

    [[nodiscard]] bool has_rounds() const { return rounds > 1 || scattered; }
};

/// A pure function. Throws InputError, naming the smallest budget that works, if a rank's is too small.
Plan make_plan(const PlanRequest& request);

}  // namespace knn
