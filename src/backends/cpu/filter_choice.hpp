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
};

/// Of one pair, in the same units.
inline double rerank_cost(int64_t columns) {
    return 1500 + 16 * static_cast<double>(columns);
}

/// The filters worth trying, from the fastest to the sharpest; or the one that is forced. Never empty.
std::vector<FilterChoice> filter_ladder(const Kernels& kernels, const Shape& shape,
                                        std::optional<CpuFilter> forced);

struct Tally {
    int64_t pairs = 0;
    int64_t reranked = 0;
    /// Re-ranked and found too far: what a sharper filter could have saved.
    int64_t wasted = 0;
    /// Spared that by Kernels::screen, for about half the cost.
    int64_t screened = 0;

    void operator+=(const Tally& other) {
        pairs += other.pairs;
        reranked += other.reranked;
        wasted += other.wasted;
        screened += other.screened;
    }
};

/// Whether the re-ranking that `current` wasted costs more than `next` would add.
bool is_too_blunt(const FilterChoice& current, const FilterChoice& next, int64_t columns, const Tally& tally);

Cost filter_cost(const FilterChoice& choice, const Shape& shape, int threads);

std::string_view filter_label(CpuFilter kind);

}  // namespace knn::cpu
