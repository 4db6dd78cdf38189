#pragma once

// How many tiles a stage takes, and in which order. This affects only the speed.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/rows.hpp"
#include "core/units.hpp"
#include "kernels/filter/work.hpp"

namespace knn::device {

/// All of a span's tiles, in an order of which every stretch is an even sample.
inline TileSet tiles_of(int64_t first_slot, int64_t rows) {
    const auto first = static_cast<int>(first_slot / tile_rows);
    const auto count = static_cast<int>(divide_up(rows, tile_rows));
    int stride = std::max(1, static_cast<int>(count * 0.6180339887));
    while (std::gcd(stride, count) != 1) ++stride;
    return {first, count, stride, 0, count};
}

/// What falls to some of so many steps, such that the shares of all add up to the total.
inline int64_t share_of(int64_t total, int64_t steps, RowRange some) {
    const auto until = [&](int64_t step) { return total / steps * step + total % steps * step / steps; };
    return until(some.end) - until(some.begin);
}

/// A random share of the rows holds about share · k of a query's neighbours. Its candidate of this rank lies
/// beyond the k-th of all rows, for all but about one query in a thousand.
inline int64_t guessed_rank(int64_t k, double share) {
    const double expected = share * static_cast<double>(k);
    const double rank = std::ceil(expected + 2.8 * std::sqrt(expected * (1 - share)) + 1.2);
    return std::min(k, std::max<int64_t>(static_cast<int64_t>(rank), 3));
}

/// The first stage has no threshold, and passes every row. From then on a stage as large as all before it
/// passes about k rows a query, so stages grow geometrically, unless the lists show that the filter is
/// blunter.
class Pace {
public:
    Pace(int64_t k, int capacity)
        : capacity_(capacity), growth_(k <= 32 ? 2 : 1), next_(std::max(1, capacity / 2 / tile_rows)) {}

    [[nodiscard]] int64_t next_tiles() const { return next_; }

    /// A list that overflows in a stage this small shows that the exact scan is quicker than filtering.
    [[nodiscard]] int64_t dense_tiles() const { return int64_t{8} * capacity_ / tile_rows; }

    /// `hits` is the number of new candidates for a query.
    void record(int tiles, double hits) {
        seen_ += tiles;
        const double fitting = tiles * (capacity_ / 3.0) / std::max(hits, 1.0);
        next_ = std::min(seen_ * growth_, std::max(dense_tiles(), static_cast<int64_t>(fitting)));
    }

private:
    int capacity_;
    int growth_;
    int64_t next_;
    int64_t seen_ = 0;
};

}  // namespace knn::device
