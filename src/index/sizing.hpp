#pragma once

// How an Index divides its budgets between the rows, which stay, and the queries, which come and go.

#include "index/budget.hpp"
#include "index/holding.hpp"

namespace knn {

class Sizing {
public:
    Sizing(const Footprint& footprint, Shape shape, const Budget& budget, std::optional<int64_t> chunk_rows);

    /// Whether the back end scans another memory than the host's.
    [[nodiscard]] bool has_device() const { return footprint_.device_bytes_per_row > 0; }
    /// Whether it copies rows into room of its own. The CPU's filter reads them where they lie.
    [[nodiscard]] bool holds_rows() const { return has_device() || footprint_.host_bytes_per_row > 0; }

    /// For `rows` rows that may grow to `capacity`. They are resident if that is wanted and leaves a fair
    /// share for queries. Sizes::batch_rows is left to the caller.
    [[nodiscard]] Holding holding(int64_t rows, int64_t capacity, bool in_place, bool wants_residence) const;

    /// Where rows pass through a device, gives them what the batches for so many queries leave, up to half.
    /// Every candidate is re-ranked before its row is overwritten, so a narrow ring is slow.
    [[nodiscard]] Holding with_wider_ring(Holding holding, int64_t queries) const;

    /// It may be 0.
    [[nodiscard]] int64_t most_batch_rows(const Holding& holding) const;

    /// Throws InputError, naming the least budget that works, unless one query fits.
    void check(const Holding& holding) const;

    /// The batch for so many queries. Where each batch pays for a pass over the rows, it is as large as fits.
    [[nodiscard]] int64_t batch_rows(const Holding& holding, int64_t queries) const;

    /// Whether the back end should get a self-join of all these rows as one batch.
    [[nodiscard]] bool joins(const Holding& holding, int64_t rows) const {
        return holding.sizes.resident && footprint_.joins(rows) && rows <= most_batch_rows(holding);
    }

private:
    struct Bytes {
        double host = 0;
        double device = 0;
    };

    [[nodiscard]] Bytes for_rows(const Holding& holding) const;
    [[nodiscard]] Bytes for_query() const;
    /// How many of `each` fit in that share of what `used` leaves.
    [[nodiscard]] int64_t fitting(Bytes used, Bytes each, double share) const;

    Footprint footprint_;
    Shape shape_;
    Budget budget_;
    std::optional<int64_t> chunk_rows_;
    int64_t row_bytes_;
};

}  // namespace knn
