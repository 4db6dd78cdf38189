#include "core/merge.hpp"

#include <algorithm>

#include "core/distance.hpp"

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

void merge_lists_into(std::span<Neighbor> best, std::span<const Neighbor> others, int64_t k) {
    for (size_t entry = 0; entry < others.size(); entry += k)
        merge_into(best.subspan(entry % best.size(), k), others.subspan(entry, k));
}

void drop_rows_from(int64_t first_row, std::span<Neighbor> lists, int64_t k) {
    for (auto list = lists.begin(); list != lists.end(); list += k) {
        const auto is_dropped = [&](const Neighbor& entry) { return entry.row >= first_row; };
        std::fill(std::remove_if(list, list + k, is_dropped), list + k, no_neighbor());
    }
}

void split_lists(Metric metric, std::span<const Neighbor> lists, double* distances, int64_t* rows) {
    for (size_t i = 0; i < lists.size(); ++i) {
        distances[i] = distance_of_key(metric, lists[i].key);
        rows[i] = stored_row(lists[i]);
    }
}

}  // namespace knn
