#pragma once

// A query's list while a warp adds to it. New entries gather in the lanes, in order, and are merged into the
// list in memory when the lanes are full. That list is always sorted, so a walk may pause after any flush().

#include "kernels/tree/warp.hpp"

namespace knn::tree {

class WarpList {
public:
    /// `limit` is as in ScanRequest.
    KNN_HOST_DEVICE WarpList(Neighbor* list, int k, Neighbor limit)
        : list_(list), k_(k), bar_(lesser(limit, list[k - 1])) {}

    /// What a new neighbour must sort before. It may lag behind the k-th best by the entries in the lanes.
    [[nodiscard]] KNN_HOST_DEVICE Neighbor bar() const { return bar_; }

    /// Takes the entries that sort before bar(). Returns its cost, in leaves.
    KNN_HOST_DEVICE unsigned offer(const Lanes<Neighbor>& entries) {
        const LaneMask wanted = lanes_where([&](int lane) { return entries[lane] < bar_; });
        if (wanted == 0) return 0;
        const int count = count_lanes(wanted);
        // The lanes keep the best 32, which is all that a short list needs.
        const unsigned cost = k_ > warp_lanes && gathered_ + count > warp_lanes ? flush() : 0;
        if (count > most_inserted) {
            const Lanes<Neighbor> more = sorted(
                per_lane([&](int lane) { return has_lane(wanted, lane) ? entries[lane] : no_neighbor(); }));
            fresh_ = gathered_ == 0 ? more : better_half(fresh_, reversed(more));
        } else {
            for (LaneMask left = wanted; left != 0; left &= left - 1)
                insert(from_lane(entries, first_lane(left)));
        }
        gathered_ += count;
        if (k_ <= warp_lanes) bar_ = lesser(bar_, from_lane(fresh_, k_ - 1));
        return cost + 2;
    }

    /// Brings the list in memory up to date. Returns its cost, in leaves.
    KNN_HOST_DEVICE unsigned flush() {
        if (gathered_ == 0) return 0;
        unsigned cost = 1;
        // Each stretch of 32 keeps the better half of itself and the lanes, which carry the rest to the next.
        for (int first = first_changed(); first < k_; first += warp_lanes, cost += 2) {
            const Lanes<Neighbor> stored =
                per_lane([&](int lane) { return first + lane < k_ ? list_[first + lane] : no_neighbor(); });
            const bool is_unfilled = from_lane(stored, 0).row == no_neighbor().row;
            const Lanes<Neighbor> backwards = reversed(fresh_);
            const Lanes<Neighbor> kept = is_unfilled ? fresh_ : better_half(stored, backwards);
            each_lane([&](int lane) {
                if (first + lane < k_) list_[first + lane] = kept[lane];
            });
            if (is_unfilled || first + warp_lanes >= k_) break;
            fresh_ = merged(per_lane([&](int lane) { return greater(stored[lane], backwards[lane]); }));
        }
        synchronize_lanes();
        fresh_ = no_entries();
        gathered_ = 0;
        bar_ = lesser(bar_, list_[k_ - 1]);
        return cost;
    }

private:
    /// For more new entries than this, sorting them all at once is quicker.
    static constexpr int most_inserted = 9;

    KNN_HOST_DEVICE static Neighbor lesser(Neighbor a, Neighbor b) { return b < a ? b : a; }
    KNN_HOST_DEVICE static Neighbor greater(Neighbor a, Neighbor b) { return b < a ? a : b; }

    KNN_HOST_DEVICE static Lanes<Neighbor> no_entries() {
        return per_lane([](int) { return no_neighbor(); });
    }

    KNN_HOST_DEVICE static Lanes<Neighbor> reversed(const Lanes<Neighbor>& entries) {
        return per_lane([&](int lane) { return from_lane(entries, warp_lanes - 1 - lane); });
    }

    /// One layer of a bitonic network: of the lanes i and i ^ partner, that without `high_bit` gets the
    /// lesser.
    KNN_HOST_DEVICE static Lanes<Neighbor> compared(const Lanes<Neighbor>& entries, int partner,
                                                    int high_bit) {
        return per_lane([&](int lane) {
            const Neighbor other = from_lane(entries, lane ^ partner);
            return (other < entries[lane]) == ((lane & high_bit) == 0) ? other : entries[lane];
        });
    }

    /// Sorts each stretch of `size` lanes, which must be bitonic.
    KNN_HOST_DEVICE static Lanes<Neighbor> merged(Lanes<Neighbor> entries, int size = warp_lanes) {
        KNN_UNROLL_ON_DEVICE
        for (int distance = warp_lanes / 2; distance > 0; distance >>= 1) {
            if (distance < size) entries = compared(entries, distance, distance);
        }
        return entries;
    }

    KNN_HOST_DEVICE static Lanes<Neighbor> sorted(Lanes<Neighbor> entries) {
        KNN_UNROLL_ON_DEVICE
        for (int half = 1; half < warp_lanes; half <<= 1)
            entries = merged(compared(entries, 2 * half - 1, half), half);
        return entries;
    }

    /// The best 32, in order.
    KNN_HOST_DEVICE static Lanes<Neighbor> better_half(const Lanes<Neighbor>& rising,
                                                       const Lanes<Neighbor>& falling) {
        return merged(per_lane([&](int lane) { return lesser(rising[lane], falling[lane]); }));
    }

    KNN_HOST_DEVICE void insert(Neighbor entry) {
        fresh_ = per_lane([&](int lane) {
            const Neighbor before = from_lane(fresh_, lane == 0 ? 0 : lane - 1);
            return lane > 0 && entry < before ? before : lesser(fresh_[lane], entry);
        });
    }

    /// The start of the first stretch of 32 into which a new entry falls.
    [[nodiscard]] KNN_HOST_DEVICE int first_changed() const {
        if (k_ <= warp_lanes) return 0;
        const Neighbor best = from_lane(fresh_, 0);
        for (int first = 0;; first += warp_lanes * warp_lanes) {
            const LaneMask changed = lanes_where([&](int lane) {
                const int last = first + (lane + 1) * warp_lanes - 1;
                return last >= k_ || best < list_[last];
            });
            if (changed != 0) return first + first_lane(changed) * warp_lanes;
        }
    }

    Neighbor* list_;
    int k_;
    Neighbor bar_;
    /// In ascending order, padded with no_neighbor().
    Lanes<Neighbor> fresh_ = no_entries();
    /// Entries taken since the last flush().
    int gathered_ = 0;
};

}  // namespace knn::tree
