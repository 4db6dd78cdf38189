#pragma once

// One query's way through a WarpTree, nearest box first. A warp measures a whole group of boxes, or a whole
// leaf, at once. It can pause between any two of those, so a hard query does not make a launch long.

#include "core/ordinal.hpp"
#include "kernels/tree/measure.hpp"
#include "kernels/tree/tree.hpp"
#include "kernels/tree/warp_list.hpp"

namespace knn::tree {

inline constexpr int warp_tree_levels = 5;
static_assert(WarpTree::leaf_rows == warp_lanes && WarpTree::fan == warp_lanes &&
              max_rows == int64_t{1} << 5 * (warp_tree_levels + 1));

/// Where a walk has paused.
struct Cursor {
    static constexpr int end = -1;

    int group = 0;
    /// The nodes still to be weighed: of that group, of its parent's, and so on.
    LaneMask left[warp_tree_levels] = {all_lanes};
};

struct Seeker {
    const double* point;
    Admission admission;
    int64_t query;
};

/// Unless `width` is any_width, rows are padded to that many columns. No branch then lies between the loads
/// of two columns, and they are all under way at once.
template <Form form, int width>
class WarpWalker {
public:
    KNN_HOST_DEVICE WarpWalker(const Measure& measure, const WarpTree& tree, Seeker seeker, WarpList& list,
                               const Cursor& cursor)
        : measure_(measure), tree_(tree), seeker_(seeker), list_(list), group_(cursor.group) {
        KNN_UNROLL_ON_DEVICE
        for (int i = 0; i < width; ++i) held_[i] = padded(seeker.point + i, i);
        KNN_UNROLL_ON_DEVICE
        for (int i = 0; i < warp_tree_levels; ++i)
            ranks_[i] =
                per_lane([&](int lane) { return has_lane(cursor.left[i], lane) ? unmeasured : closed; });
    }

    [[nodiscard]] KNN_HOST_DEVICE Cursor cursor() const {
        Cursor cursor{group_};
        KNN_UNROLL_ON_DEVICE
        for (int i = 0; i < warp_tree_levels; ++i)
            cursor.left[i] = lanes_where([&](int lane) { return ranks_[i][lane] != closed; });
        return cursor;
    }

    /// Goes on for about as long as measuring `steps` leaves takes. Returns the pairs that it measured.
    KNN_HOST_DEVICE unsigned advance(unsigned steps) {
        unsigned pairs = 0;
        for (unsigned taken = 0; group_ != Cursor::end && taken < steps; ++taken) {
            const uint32_t bar_rank = rank_of(list_.bar().key);
            uint32_t least = least_of(ranks_[0]);
            // Equal ranks leave open which is the lesser.
            if (least == unmeasured || least == bar_rank) {
                measure_group();
                least = least_of(ranks_[0]);
                ++taken;
            }
            if (least > bar_rank) {
                go_up();
            } else if (const int node = take_node(least); node < tree_.first_leaf) {
                go_down(node);
            } else {
                taken += list_.offer(measure_leaf(node - tree_.first_leaf));
                pairs += tree_.rows_in(node - tree_.first_leaf);
            }
        }
        return pairs;
    }

private:
    // No key has either rank.
    static constexpr uint32_t unmeasured = 0;
    static constexpr uint32_t closed = UINT32_MAX;

    /// Sorts as the key does, or ties.
    KNN_HOST_DEVICE static uint32_t rank_of(double key) { return to_unsigned(coarse_ordinal(key)); }

    [[nodiscard]] KNN_HOST_DEVICE double padded(const double* value, int column) const {
        return width == any_width || column < measure_.columns ? *value : 0;
    }

    [[nodiscard]] KNN_HOST_DEVICE double query(int column) const {
        if constexpr (width == any_width) {
            return seeker_.point[column];
        } else {
            return held_[column];
        }
    }

    template <typename Add>
    [[nodiscard]] KNN_HOST_DEVICE double key(const Add& add) const {
        const int columns = width == any_width ? measure_.columns : width;
        return key_of_total(measure_.metric, total(measure_.arithmetic<form>(), columns, add));
    }

    /// Closes the nodes that hold nothing below the bar, and ranks the others by their bounds.
    KNN_HOST_DEVICE void measure_group() {
        const double* lows = tree_.lows(group_, 0);
        ranks_[0] = per_lane([&](int lane) {
            const uint32_t first_index = tree_.first_indexes[group_ * warp_lanes + lane];
            const double least = key([&](double partial, int column) {
                const double* low = lows + lane + int64_t{column} * 2 * warp_lanes;
                return add_interval<form>(measure_, column, partial, query(column), padded(low, column),
                                          padded(low + warp_lanes, column));
            });
            const bool is_open = ranks_[0][lane] != closed && first_index != no_index &&
                                 Neighbor{least, tree_.first_row + first_index} < list_.bar();
            return is_open ? rank_of(least) : closed;
        });
    }

    [[nodiscard]] KNN_HOST_DEVICE Lanes<Neighbor> measure_leaf(int leaf) const {
        const double* values = tree_.values(leaf, 0);
        return per_lane([&](int lane) {
            const int64_t row = tree_.first_row + tree_.indexes[leaf * warp_lanes + lane];
            double found = key([&](double partial, int column) {
                return add_value<form>(measure_, column, partial, query(column),
                                       padded(values + lane + int64_t{column} * warp_lanes, column));
            });
            if constexpr (form == Form::squares && width == 4)
                found = whole_key(measure_, found, seeker_.point, values + lane, warp_lanes);
            return lane < tree_.rows_in(leaf) && seeker_.admission.admits(seeker_.query, row)
                       ? Neighbor{found, row}
                       : no_neighbor();
        });
    }

    /// Closes the group's first node of that rank, and returns it.
    KNN_HOST_DEVICE int take_node(uint32_t rank) {
        const int taken = first_lane(lanes_where([&](int lane) { return ranks_[0][lane] == rank; }));
        ranks_[0] = per_lane([&](int lane) { return lane == taken ? closed : ranks_[0][lane]; });
        return group_ * warp_lanes + taken;
    }

    // The levels are shifted and never indexed, so that they stay in registers.
    KNN_HOST_DEVICE void go_down(int node) {
        KNN_UNROLL_ON_DEVICE
        for (int i = warp_tree_levels - 1; i > 0; --i) ranks_[i] = ranks_[i - 1];
        ranks_[0] = per_lane([](int) { return unmeasured; });
        group_ = node + 1;
    }

    KNN_HOST_DEVICE void go_up() {
        KNN_UNROLL_ON_DEVICE
        for (int i = 1; i < warp_tree_levels; ++i) ranks_[i - 1] = ranks_[i];
        group_ = group_ == 0 ? Cursor::end : (group_ - 1) / warp_lanes;
    }

    const Measure& measure_;
    const WarpTree& tree_;
    Seeker seeker_;
    WarpList& list_;
    double held_[width == any_width ? 1 : width] = {};
    int group_;
    /// As Cursor::left, with the rank of each node's bound.
    Lanes<uint32_t> ranks_[warp_tree_levels];
};

/// The widest padding. Measure::periods must reach so far, with zeros.
inline constexpr int most_padded_columns = distance_lanes;

/// Calls use.operator()<form, width>() for the WarpWalker that suits a measure.
template <typename Use>
void with_walker(const Measure& measure, Use use) {
    const auto with_width = [&]<Form form>() {
        if (measure.columns <= 4) return use.template operator()<form, 4>();
        if (measure.columns <= 8) return use.template operator()<form, 8>();
        if constexpr (form == Form::squares) {
            if (measure.columns <= 12) return use.template operator()<form, 12>();
        }
        if (measure.columns <= most_padded_columns)
            return use.template operator()<form, most_padded_columns>();
        // Only a periodic box calls for trees in so many columns.
        return use.template operator() < form == Form::periodic ? form : Form::general, any_width > ();
    };
    if (measure.form() == Form::squares) return with_width.template operator()<Form::squares>();
    if (measure.form() == Form::periodic) return with_width.template operator()<Form::periodic>();
    return with_width.template operator()<Form::general>();
}

}  // namespace knn::tree
