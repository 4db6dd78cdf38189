#pragma once

// One query's way through a tree to every row within a radius, on a processor or in one thread of a GPU. It
// needs no order, so it goes from left to right, and one position says where it has paused.
//
// Counts and components need not visit every such row. A box that lies wholly within the radius is counted
// whole. A *tight* box, whose rows are all within the radius of each other, is one set from the start, and is
// passed over once the query has joined that set.

#include "core/disjoint_sets.hpp"
#include "kernels/tree/measure.hpp"
#include "kernels/tree/tree.hpp"

namespace knn::tree {

/// A query's walk so far.
struct Trail {
    static constexpr uint32_t end = UINT32_MAX;

    /// The rows before it have been seen.
    uint32_t position = 0;
    /// How many were within the radius or, for components, the index of one of them plus 1.
    uint32_t found = 0;
};

/// What the walks of a batch through one tree share.
struct Gathering {
    Aim aim = Aim::pairs;
    Measure measure;
    /// The greatest key that is within the radius.
    double limit = 0;
    Admission admission;

    /// For components. The members are positions, and there is a flag for each node.
    DisjointSets<uint32_t> sets;
    uint8_t* is_tight = nullptr;

    /// For pairs. `taken` may pass the room, and those places are wanted again.
    Pair* pairs = nullptr;
    unsigned long long* taken = nullptr;
    unsigned long long room = 0;

    /// An upper bound up to this shows that a whole box is wanted.
    [[nodiscard]] KNN_HOST_DEVICE double limit_of_bounds() const {
        if (admission.is_grouped()) return -HUGE_VAL;
        return measure.metric == Metric::great_circle && limit > right_angle_key ? right_angle_key : limit;
    }
};

/// Measures a box or a row at a time. Bit i of a mask is the group's node i, or the leaf's row i.
template <typename Tree, Form form, int width>
struct PlainGauge {
    const Measure& measure;
    const Tree& tree;
    const double* point;

    /// Those that may hold a key of at most `limit`.
    [[nodiscard]] KNN_HOST_DEVICE uint32_t near(int group, double limit) const {
        return lanes_within(Tree::fan, limit, [&](int i, double partial, int column) {
            const double* low = tree.lows(group, column) + i;
            return add_interval<form>(measure, column, partial, point[column], *low, low[Tree::fan]);
        });
    }

    /// Those that can hold no other.
    [[nodiscard]] KNN_HOST_DEVICE uint32_t inside(int group, double limit) const {
        return lanes_within(Tree::fan, limit, [&](int i, double partial, int column) {
            const double* low = tree.lows(group, column) + i;
            return add_far_side<form>(measure, column, partial, point[column], *low, low[Tree::fan]);
        });
    }

    [[nodiscard]] KNN_HOST_DEVICE uint32_t hits(int leaf, double limit) const {
        return lanes_within(Tree::leaf_rows, limit, [&](int i, double partial, int column) {
            return add_row(leaf, i, partial, column);
        });
    }

    /// Of a row of the leaf that hits() was last asked about.
    [[nodiscard]] KNN_HOST_DEVICE double key(int leaf, int i) const {
        return key_of([&](double partial, int column) { return add_row(leaf, i, partial, column); });
    }

private:
    [[nodiscard]] KNN_HOST_DEVICE double add_row(int leaf, int i, double partial, int column) const {
        return add_value<form>(measure, column, partial, point[column], tree.values(leaf, column)[i]);
    }

    template <typename Add>
    [[nodiscard]] KNN_HOST_DEVICE double key_of(const Add& add) const {
        return key_of_total(measure.metric, total(measure.arithmetic<form>(),
                                                  width == any_width ? tree.columns : width, add));
    }

    template <typename Add>
    [[nodiscard]] KNN_HOST_DEVICE uint32_t lanes_within(int lanes, double limit, const Add& add) const {
        uint32_t mask = 0;
        for (int i = 0; i < lanes; ++i)
            mask |= key_of([&](double partial, int column) { return add(i, partial, column); }) <= limit
                        ? 1U << i
                        : 0;
        return mask;
    }
};

template <typename Tree, typename Gauge>
class RangeWalker {
public:
    KNN_HOST_DEVICE RangeWalker(const Gathering& gathering, const Tree& tree, Gauge& gauge,
                                const double* point, int query)
        : gathering_(gathering), tree_(tree), gauge_(gauge), point_(point), query_(query) {}

    /// Goes on until it has opened about `steps` nodes, or there is no room for pairs. Returns the pairs it
    /// measured.
    KNN_HOST_DEVICE unsigned advance(Trail& trail, unsigned steps) {
        trail_ = trail;
        const unsigned pairs = walk(steps);
        // A row stands for the query's set as a position while the walk lasts, and afterwards as an index.
        if (gathering_.aim == Aim::components && trail_.position == Trail::end && trail_.found > 0)
            trail_.found = tree_.indexes[trail_.found - 1] + 1;
        trail = trail_;
        return pairs;
    }

private:
    static constexpr int most_levels = Tree::fan >= 32 ? 5 : 9;
    static_assert(Tree::fan >= 8 && Tree::fan <= 32 && Tree::leaf_rows == 32);

    KNN_HOST_DEVICE static int lowest_bit(uint32_t mask) {
#ifdef __CUDA_ARCH__
        return __ffs(static_cast<int>(mask)) - 1;
#else
        return std::countr_zero(mask);
#endif
    }

    KNN_HOST_DEVICE static uint32_t bit_count(uint32_t mask) {
#ifdef __CUDA_ARCH__
        return __popc(mask);
#else
        return std::popcount(mask);
#endif
    }

    /// The first so many bits.
    KNN_HOST_DEVICE static uint32_t front(int bits) {
        return bits >= 32 ? ~0U : bits <= 0 ? 0 : (1U << bits) - 1;
    }

    KNN_HOST_DEVICE unsigned walk(unsigned steps) {
        uint32_t left[most_levels];
        uint32_t whole[most_levels];
        // The group in hand begins at the position `first`, and each of its nodes has room for 2^shift rows.
        int level = 0;
        int group = 0;
        int first = 0;
        int shift = tree_.top_shift();
        const auto resumed = static_cast<int>(trail_.position);
        const auto open = [&] {
            left[level] = gauge_.near(group, gathering_.limit) &
                          front(((tree_.rows - 1 - first) >> shift) + 1) & ~front((resumed - first) >> shift);
            const bool may_count = gathering_.aim == Aim::counts && left[level] != 0;
            whole[level] = may_count ? gauge_.inside(group, gathering_.limit_of_bounds()) : 0;
        };

        unsigned pairs = 0;
        unsigned taken = 0;
        for (open(); level > 0 || left[0] != 0;) {
            if (left[level] == 0) {
                --level;
                group = (group - 1) / Tree::fan;
                shift += Tree::fan_shift;
                first = first >> (shift + Tree::fan_shift) << (shift + Tree::fan_shift);
                continue;
            }
            const int sibling = lowest_bit(left[level]);
            left[level] &= left[level] - 1;
            const int node = group * Tree::fan + sibling;
            const int begin = first + (sibling << shift);
            const int rows = tree_.rows - begin < 1 << shift ? tree_.rows - begin : 1 << shift;
            if ((whole[level] >> sibling & 1U) != 0) {
                trail_.found += rows;
                continue;
            }
            if (is_joined(node, begin)) continue;
            const bool is_leaf = node >= tree_.first_leaf;
            if ((++taken > steps && begin > resumed) || (is_leaf && !search_leaf(node, begin, rows))) {
                trail_.position = begin;
                return pairs;
            }
            pairs += is_leaf ? rows : 0;
            if (is_leaf) continue;
            ++level;
            group = node + 1;
            first = begin;
            shift -= Tree::fan_shift;
            open();
        }
        trail_.position = Trail::end;
        return pairs;
    }

    [[nodiscard]] KNN_HOST_DEVICE bool is_joined(int node, int begin) {
        if (gathering_.aim != Aim::components || trail_.found == 0 || gathering_.is_tight[node] == 0)
            return false;
        trail_.found = gathering_.sets.root(trail_.found - 1) + 1;
        return gathering_.sets.root(begin) == trail_.found - 1;
    }

    [[nodiscard]] KNN_HOST_DEVICE double key(int leaf, int i) const {
        return whole_key(gathering_.measure, gauge_.key(leaf, i), point_, tree_.values(leaf, 0) + i,
                         Tree::leaf_rows);
    }

    /// False, with nothing done, if there is no room.
    KNN_HOST_DEVICE bool search_leaf(int node, int begin, int rows) {
        const int leaf = node - tree_.first_leaf;
        uint32_t hits = gauge_.hits(leaf, gathering_.limit) & front(rows);
        for (uint32_t rest = gathering_.limit_of_bounds() < gathering_.limit ? hits : 0; rest != 0;
             rest &= rest - 1) {
            const int i = lowest_bit(rest);
            if (!gathering_.admission.admits(query_, tree_.first_row + tree_.indexes[begin + i]) ||
                key(leaf, i) > gathering_.limit)
                hits ^= 1U << i;
        }
        if (hits == 0) return true;
        if (gathering_.aim == Aim::pairs) return list(leaf, begin, hits);
        if (gathering_.aim == Aim::counts) {
            trail_.found += bit_count(hits);
            return true;
        }
        for (; hits != 0; hits = gathering_.is_tight[node] != 0 ? 0 : hits & (hits - 1)) {
            const uint32_t position = begin + lowest_bit(hits);
            trail_.found =
                (trail_.found == 0 ? position : gathering_.sets.unite(trail_.found - 1, position)) + 1;
        }
        return true;
    }

    KNN_HOST_DEVICE bool list(int leaf, int begin, uint32_t hits) {
        unsigned long long place = add_atomically<unsigned long long>(gathering_.taken, bit_count(hits));
        const bool fits = place + bit_count(hits) <= gathering_.room;
        for (; hits != 0 && place < gathering_.room; hits &= hits - 1) {
            const int i = lowest_bit(hits);
            // No radius takes in an infinite key.
            gathering_.pairs[place++] = {fits ? key(leaf, i) : HUGE_VAL, query_, tree_.indexes[begin + i]};
        }
        return fits;
    }

    const Gathering& gathering_;
    const Tree& tree_;
    Gauge& gauge_;
    const double* point_;
    int query_;
    Trail trail_;
};

// What comes before and after the walks for components. Each is called once for every item, on any thread.

/// An item is a node.
template <typename Tree>
struct MarkTight {
    Tree tree;
    Gathering gathering;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        const Metric metric = gathering.measure.metric;
        const double diameter = key_of_total(
            metric, total(metric, tree.columns, [&](double partial, int column) {
                const double* low = tree.lows(static_cast<int>(item / Tree::fan), column) + item % Tree::fan;
                return accumulate(metric, partial, low[Tree::fan], *low);
            }));
        gathering.is_tight[item] =
            metric != Metric::inner_product && diameter <= gathering.limit_of_bounds() ? 1 : 0;
    }
};

/// An item is a position. It joins the first of the largest tight box around it.
template <typename Tree>
struct StartSets {
    Tree tree;
    Gathering gathering;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        int64_t parent = item;
        int shift = Tree::leaf_shift;
        for (int64_t node = tree.first_leaf + item / Tree::leaf_rows;
             node >= 0 && gathering.is_tight[node] != 0; node = node / Tree::fan - 1) {
            parent = item >> shift << shift;
            shift += Tree::fan_shift;
        }
        gathering.sets.parents[item] = static_cast<uint32_t>(parent);
    }
};

/// An item is a position. `roots` is by index, and holds indexes.
template <typename Tree>
struct ReportRoots {
    Tree tree;
    DisjointSets<uint32_t> sets;
    uint32_t* roots;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        roots[tree.indexes[item]] = tree.indexes[sets.root(static_cast<uint32_t>(item))];
    }
};

}  // namespace knn::tree
