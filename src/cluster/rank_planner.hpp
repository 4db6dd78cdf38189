#pragma once

// The part of make_plan() that concerns one rank. Needs are counted in doubles, since a huge k times a huge
// batch overflows an integer, and a double is exact as far as any memory goes.

#include <string_view>

#include "cluster/plan.hpp"

namespace knn {

/// The largest number in [low, high] that fits, given that `low` does. Whatever it returns does fit, even
/// where rounding makes `fits` waver.
template <class Predicate>
int64_t largest_fitting(int64_t low, int64_t high, Predicate fits) {
    if (high <= low) return low;
    if (fits(high)) return high;
    while (high - low > 1) {
        const int64_t middle = low + (high - low) / 2;
        (fits(middle) ? low : high) = middle;
    }
    return low;
}

/// What follows from a batch size, for all ranks.
struct Batching {
    int64_t rows = 1;
    int64_t batches = 0;
    Rounds rounds;
};

/// One way to search.
struct Way {
    Split split = Split::train;
    Method method = Method::filter;
};

/// A budget that is too small. `needed_bytes` is 0 if it is not.
struct Shortfall {
    std::string_view option;
    int64_t rank = 0;
    int64_t budget_bytes = 0;
    double needed_bytes = 0;

    [[nodiscard]] bool exists() const { return needed_bytes > 0; }
};

/// One rank's choices, and what they cost.
class RankPlanner {
public:
    /// The rank must offer the method.
    RankPlanner(const PlanRequest& request, Way way, int64_t rank, Portion portion);

    /// The rounds that keep this rank's short enough.
    [[nodiscard]] int64_t rounds_wanted(int64_t batch_rows) const;

    /// The batch of which this rank's portion is the size that its back end prefers.
    [[nodiscard]] int64_t preferred_batch_rows() const;

    /// Call these two first, while every choice is still the smallest.
    [[nodiscard]] Shortfall memory_shortfall(const Batching& least) const;
    [[nodiscard]] Shortfall device_shortfall(const Batching& least) const;

    /// Gives reading up to about half of the spare memory. The rest is for the batch.
    void size_reading(const Batching& least);

    /// The batch that this rank must be able to hold beside its part for residence to beat streaming.
    [[nodiscard]] int64_t trial_batch_rows() const;

    void try_residence(const Batching& trial);

    /// Caches a part that would be read again, if that leaves room for a fair batch.
    void try_caching(const Batching& fair);

    /// Each batch reads or uploads the part again.
    [[nodiscard]] bool pays_for_each_batch() const;
    [[nodiscard]] bool accepts(const Batching& batching) const;

    /// Spends what the batch has left on chunks and on device rows.
    RankPlan finish(const Batching& batching);

private:
    [[nodiscard]] bool has_device() const;
    /// The back end keeps Sizes::device_rows rows, on the host or on a device.
    [[nodiscard]] bool holds_rows() const;
    /// The batch, of at most all queries, of which this rank's portion is `own_rows`.
    [[nodiscard]] int64_t batch_for(double own_rows) const;
    [[nodiscard]] int64_t within_part(int64_t rows) const;
    [[nodiscard]] int64_t ring_chunks() const;

    /// Every host buffer: those of ChunkStream and of the Pipeline's parts, the sources' and the back end's.
    [[nodiscard]] double memory(const Batching& batching, int64_t device_rows) const;
    [[nodiscard]] bool fits_memory(const Batching& batching, int64_t device_rows) const;
    [[nodiscard]] bool fits(const Batching& batching, int64_t device_rows) const;

    void grow_chunks(const Batching& batching, int64_t device_rows, double allowance);
    [[nodiscard]] double device(const Batching& batching, int64_t device_rows) const;
    [[nodiscard]] bool fits_device(const Batching& batching, int64_t device_rows) const;
    [[nodiscard]] int64_t least_device_rows() const;

    /// Room for every round's run, each padded to the back end's multiple.
    [[nodiscard]] int64_t resident_rows(const Batching& batching) const;
    [[nodiscard]] bool fits_resident(const Batching& batching) const;

    /// The device rows that the choices so far call for.
    [[nodiscard]] int64_t needed_rows(const Batching& batching) const;

    /// The largest batch that takes at most `share` of the spare room, in each memory that holds rows too.
    [[nodiscard]] int64_t batch_rows_within(double share) const;
    void bound_streamed_batch();

    const PlanRequest& request_;
    Way way_;
    int64_t rank_;
    const RankResources& resources_;
    const Footprint& footprint_;
    const Cost& cost_;
    Portion portion_;
    RowRange part_;
    int64_t row_bytes_;

    int64_t chunk_rows_;
    int64_t sample_rows_;
    size_t halvings_ = std::tuple_size_v<decltype(RankResources::scratch_bytes)> - 1;
    /// The largest batch that leaves enough room for rows that pass through.
    int64_t most_streamed_batch_rows_ = 1;
    bool resident_ = false;
    bool cached_ = false;
};

}  // namespace knn
