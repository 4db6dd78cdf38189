#include "core/merge.hpp"

#include <algorithm>

namespace knn {

void merge_into(std::span<Neighbor> best, std::span<const Neighbor> other) {
    // Each entry of `other` that gets in displaces the worst one of `best`.
    size_t taken = 0;
    while (taken < other.size() && taken < best.size() && other[taken] < best[best.size() - 1 - taken])
        ++taken;
    // Filling from the back never overwrites an entry that has yet to move.
    for (size_t kept = best.size() - taken; taken > 0;) {
        Neighbor& slot = best[kept + taken - 1];
        slot = kept > 0 && other[taken - 1] < best[kept - 1] ? best[--kept] : other[--taken];
    }
}

void drop_rows_from(int64_t first_row, std::span<Neighbor> lists, int64_t k) {
    for (auto list = lists.begin(); list != lists.end(); list += k) {
        const auto is_dropped = [&](const Neighbor& entry) { return entry.row >= first_row; };
        std::fill(std::remove_if(list, list + k, is_dropped), list + k, no_neighbor());
    }
}

}  // namespace knn
