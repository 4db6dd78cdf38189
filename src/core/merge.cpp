#include "core/merge.hpp"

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

}  // namespace knn
