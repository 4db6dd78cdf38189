#include "cluster/division.hpp"

#include <algorithm>
#include <cmath>

namespace knn {
namespace {

int64_t row_at(RowRange rows, double share) {
    return share >= 1 ? rows.end : rows.begin + std::llround(static_cast<double>(rows.size()) * share);
}

}  // namespace

RowRange Rounds::run(RowRange part, int64_t round) const {
    const int64_t last_cut = std::ssize(cuts);
    if (round > last_cut) return even_part(part, even, round - last_cut);
    return Portion{round > 0 ? cuts[round - 1] : 0, round < last_cut ? cuts[round] : 1}.of(
        even_part(part, even, 0));
}

RowRange Portion::of(RowRange batch) const {
    return {row_at(batch, begin), row_at(batch, end)};
}

int64_t Portion::most_rows(int64_t batch_rows) const {
    // Each edge is rounded.
    return std::min(batch_rows, static_cast<int64_t>(static_cast<double>(batch_rows) * size()) + 2);
}

}  // namespace knn
