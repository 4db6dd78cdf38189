#pragma once

#include <optional>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.hpp"
#include "kernels/cpu/kernels.hpp"

namespace knn::cpu {

/// One way to filter a search.
struct FilterChoice {
    CpuFilter kind = CpuFilter::exact;
    /// Null for CpuFilter::exact.
    const Filter* filter = nullptr;
    Certificate certificate{};
    /// In a row.
    int64_t words = 0;
    /// The rough cost of a pair, in units of one column of a float32 dot product.
    double pair_cost = 0;
    /// Beside a sketch, the whole row is kept in so many 16-bit integers, for the pairs that the sketch
    /// keeps.
    int64_t shorts = 0;

    [[nodiscard]] int64_t all_words() const { return words + shorts / 2; }
};

/// Of one pair, in the same units.
inline double rerank_cost(int64_t columns) {
    return 1500 + 16 * static_cast<double>(columns);
}

/// The filters worth trying, from the fastest to the sharpest; or the one that is forced. Never empty.
std::vector<FilterChoice> filter_ladder(const Kernels& kernels, const Shape& shape,
                                        std::optional<CpuFilter> forced);

/// Where a search starts. It steps down to a sketch only if it is large, and the rows look as if one would
/// do.
inline size_t first_rung(const std::vector<FilterChoice>& ladder) {
    return ladder.size() > 1 && ladder.front().kind == CpuFilter::sketch ? 1 : 0;
}

/// Of one pair that a sketch has kept.
inline double look_cost(int64_t columns) {
    return 600 + static_cast<double>(columns);
}

struct Tally {
    int64_t pairs = 0;
    int64_t reranked = 0;
    /// Re-ranked and found too far: what a sharper filter could have saved.
    int64_t wasted = 0;
    /// Spared that by Kernels::screen, for about half the cost.
    int64_t screened = 0;
    /// Kept by a sketch for the query's sake, and so scored in full.
    int64_t looked_at = 0;

    void operator+=(const Tally& other) {
        pairs += other.pairs;
        reranked += other.reranked;
        wasted += other.wasted;
        screened += other.screened;
        looked_at += other.looked_at;
    }
};

/// Whether the work that `current` wasted costs more than `next` would add.
bool is_too_blunt(const FilterChoice& current, const FilterChoice& next, int64_t columns, const Tally& tally);

/// From here on, scoring each pair of a self-join once saves more than it costs.
double least_rows_to_join(const FilterChoice& choice, const Shape& shape);

Cost filter_cost(const FilterChoice& choice, const Shape& shape, int threads);

std::string_view filter_label(CpuFilter kind);

}  // namespace knn::cpu
