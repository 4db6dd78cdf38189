#pragma once

// Which rows and queries go to which scan. All of it is pure.

#include <vector>

#include "core/rows.hpp"

namespace knn {

/// How a rank's part is cut into runs, one a round. The part is first cut evenly.
///
/// On many ranks, a first round with no limits would find and send k entries a query on every rank. So a
/// *pilot* comes first, in which each rank finds limits for the queries that it owns, and the first even run
/// is cut into an *opening* of growing rounds, each of which waits for the limits of those before it.
struct Rounds {
    int64_t even = 1;
    /// The shares of the first even run at which a round ends: ascending, and below 1. Empty with no pilot.
    std::vector<double> cuts;
    /// The round of the opening whose run the pilot scans too, so that a device holds no extra rows.
    int64_t pilot = 0;

    [[nodiscard]] int64_t count() const { return even + std::ssize(cuts); }
    [[nodiscard]] bool has_pilot() const { return !cuts.empty(); }
    [[nodiscard]] int64_t opening_count() const { return has_pilot() ? std::ssize(cuts) + 1 : 0; }
    [[nodiscard]] RowRange run(RowRange part, int64_t round) const;
};

/// The stretch of every batch that one rank scans, in shares of the batch.
struct Portion {
    double begin = 0;
    double end = 1;

    [[nodiscard]] double size() const { return end - begin; }
    /// Portions that meet give ranges that meet.
    [[nodiscard]] RowRange of(RowRange batch) const;
    /// Room for it in any batch of up to `batch_rows`, and at least 1.
    [[nodiscard]] int64_t most_rows(int64_t batch_rows) const;
};

}  // namespace knn
