#pragma once

// The work of a device that builds and searches its own trees. A *step* is called once for each item of a
// range, on any threads and in any order. Every pointer is the device's.

#include <variant>

#include "core/elements.hpp"
#include "core/validate.hpp"
#include "kernels/tree/building.hpp"
#include "kernels/tree/range_walk.hpp"
#include "kernels/tree/warp_walk.hpp"

namespace knn::tree {

inline constexpr unsigned long long all_valid = UINT64_MAX;

/// What walks add to the Tally.
struct Effort {
    unsigned long long pairs = 0;
    unsigned long long unfinished = 0;
};

/// The launches of walks between two readings of the Tally.
inline constexpr size_t most_lots = 32;

/// What steps tell the host. The types are those of atomic functions.
struct Tally {
    unsigned long long first_invalid_row = all_valid;
    Effort efforts[most_lots];
    /// See Gathering.
    unsigned long long taken = 0;

    KNN_HOST_DEVICE void note_invalid(unsigned long long row) {
#ifdef __CUDA_ARCH__
        atomicMin(&first_invalid_row, row);
#else
        first_invalid_row = row < first_invalid_row ? row : first_invalid_row;
#endif
    }
};

/// An item is a value: it is checked, widened and wrapped.
struct LoadValues {
    RowsView rows;
    int64_t first_row;
    const double* periods;
    double* points;
    Tally* tally;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        const double value = with_element_type(rows.type, [&](auto zero) {
            return static_cast<double>(reinterpret_cast<const decltype(zero)*>(rows.data)[item]);
        });
        if (!is_valid_value(value)) tally->note_invalid(first_row + item / rows.columns);
        points[item] = periods == nullptr ? value : wrapped(value, periods[item % rows.columns]);
    }
};

/// An item is a row, which becomes a unit vector.
struct Normalise {
    int columns;
    int64_t first_row;
    double* points;
    Tally* tally;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        double* point = points + item * columns;
        double largest = 0;
        for (int i = 0; i < columns; ++i) largest = std::fmax(largest, std::fabs(point[i]));
        if (largest == 0) tally->note_invalid(first_row + item);
        UnitFactors factors{unit_scale(largest), 0};
        factors.norm = std::sqrt(total(Metric::inner_product, columns, [&](double partial, int i) {
            return accumulate(Metric::inner_product, partial, point[i] * factors.scale,
                              point[i] * factors.scale);
        }));
        for (int i = 0; i < columns; ++i) point[i] = unit_component(point[i], factors);
    }
};

/// An item is a position.
struct StartOrder {
    uint32_t* order;

    KNN_HOST_DEVICE void operator()(int64_t item) const { order[item] = static_cast<uint32_t>(item); }
};

/// The stretches of one size, which are all sorted at once.
struct Level {
    const double* points;
    int columns;
    int rows;
    const uint32_t* order;
    /// A stretch has 2^shift positions.
    int shift;
    Cut* cuts;

    /// A float32's sign and exponent, and about as many bits of its fraction as tell a stretch's rows apart.
    [[nodiscard]] KNN_HOST_DEVICE int rank_bits() const { return shift < 24 ? shift + 8 : 32; }
};

/// An item is a stretch.
struct ChooseCuts {
    Level level;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        const int64_t first = item << level.shift;
        const int64_t whole = int64_t{1} << level.shift;
        const int64_t rows = level.rows - first < whole ? level.rows - first : whole;
        level.cuts[item] =
            choose_cut(level.points, level.columns, level.order + first, static_cast<int>(rows));
    }
};

/// An item is a position. Its key keeps it in its stretch.
struct MakeKeys {
    Level level;
    uint64_t* keys;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        const auto stretch = static_cast<uint64_t>(item >> level.shift);
        const uint32_t rank =
            level.cuts[stretch].rank(level.points + int64_t{level.order[item]} * level.columns);
        keys[item] = stretch << level.rank_bits() | rank >> (32 - level.rank_bits());
    }
};

/// An item is a column of a leaf.
struct FillLeaves {
    WarpTree tree;
    const double* points;
    const uint32_t* order;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        fill_leaf(tree, static_cast<int>(item / tree.columns), static_cast<int>(item % tree.columns), points,
                  order);
    }
};

/// An item is a column of a node. All are of one level.
struct FillNodes {
    WarpTree tree;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        fill_node(tree, static_cast<int>(item / tree.columns), static_cast<int>(item % tree.columns));
    }
};

/// An item is an entry of a list.
struct ClearLists {
    Neighbor* lists;

    KNN_HOST_DEVICE void operator()(int64_t item) const { lists[item] = no_neighbor(); }
};

/// An item is a position in the queries' order. Its query goes some way through the tree.
template <Form form, int width>
struct Gather {
    WarpTree tree;
    Gathering gathering;
    const double* points;
    const uint32_t* order;
    /// One a query.
    Trail* trails;
    bool is_start;
    unsigned steps;
    Effort* effort;

    KNN_HOST_DEVICE void operator()(int64_t item) const {
        const int64_t query = order[item];
        Trail trail = is_start ? Trail{} : trails[query];
        if (trail.position == Trail::end) return;
        const double* point = points + query * tree.columns;
        double held[width == any_width ? 1 : width];
        for (int column = 0; column < width; ++column) held[column] = point[column];
        PlainGauge<WarpTree, form, width> gauge{gathering.measure, tree, width == any_width ? point : held};
        const unsigned pairs =
            RangeWalker(gathering, tree, gauge, point, static_cast<int>(query)).advance(trail, steps);
        trails[query] = trail;
        if (pairs > 0) add_atomically<unsigned long long>(&effort->pairs, pairs);
        if (trail.position != Trail::end) add_atomically<unsigned long long>(&effort->unfinished, 1);
    }
};

using Step = std::variant<LoadValues, Normalise, StartOrder, ChooseCuts, MakeKeys, FillLeaves, FillNodes,
                          ClearLists, MarkTight<WarpTree>, StartSets<WarpTree>, ReportRoots<WarpTree>,
                          Gather<Form::squares, 2>, Gather<Form::squares, 3>, Gather<Form::periodic, 3>,
                          Gather<Form::periodic, any_width>, Gather<Form::general, any_width>>;

/// The Gather that suits the measure, with these members after the first two.
template <typename... Members>
Step gather_step(const WarpTree& tree, const Gathering& gathering, Members... members) {
    const Form form = gathering.measure.form();
    if (form == Form::squares && tree.columns == 2)
        return Gather<Form::squares, 2>{tree, gathering, members...};
    if (form == Form::squares && tree.columns == 3)
        return Gather<Form::squares, 3>{tree, gathering, members...};
    if (form != Form::periodic) return Gather<Form::general, any_width>{tree, gathering, members...};
    if (tree.columns == 3) return Gather<Form::periodic, 3>{tree, gathering, members...};
    return Gather<Form::periodic, any_width>{tree, gathering, members...};
}

/// An item is a position in the queries' order, and takes a whole warp. Its query goes some way through the
/// tree.
struct Advance {
    Measure measure;
    WarpTree tree;
    const double* points;
    const uint32_t* order;
    /// Null, or one a query.
    const Neighbor* limits;
    Admission admission;
    int k;
    Neighbor* lists;
    /// One a position.
    Cursor* cursors;
    bool is_start;
    unsigned steps;

    template <Form form, int width>
    KNN_HOST_DEVICE void run(int64_t item, Effort& effort) const {
        const Cursor start = is_start ? Cursor{} : cursors[item];
        if (start.group == Cursor::end) return;
        const int64_t query = order[item];
        WarpList list(lists + query * k, k, limits == nullptr ? no_neighbor() : limits[query]);
        const Seeker seeker{points + query * measure.columns, admission, query};
        WarpWalker<form, width> walker(measure, tree, seeker, list, start);
        effort.pairs += walker.advance(steps);
        list.flush();
        const Cursor paused = walker.cursor();
        each_lane([&](int lane) {
            if (lane == 0) cursors[item] = paused;
        });
        if (paused.group != Cursor::end) ++effort.unfinished;
    }
};

/// Two arrays of each, of which the first is the input and the second receives the output.
struct SortArrays {
    uint64_t* keys[2];
    uint32_t* values[2];
    std::byte* space;
    size_t space_bytes;
};

}  // namespace knn::tree
