// One query's way through a WideTree, nearest box first. A lane is a row of a leaf or a node of a group, and
// performs the operations of kernels/tree/measure.hpp.

using tree::Form;
using tree::WideTree;

constexpr int group_vectors = WideTree::fan / double_lanes;
static_assert(group_vectors * double_lanes == WideTree::fan && WideTree::leaf_rows <= 32);

/// Up to here a sorted list is quicker to keep than a heap.
constexpr size_t most_inserted = 128;

/// Lane i is bit i.
HWY_INLINE uint32_t bits_of(hn::Mask<Doubles> mask) {
    std::array<uint8_t, 8> bytes{};
    hn::StoreMaskBits(doubles, mask, bytes.data());
    return bytes[0];
}

/// `width` is the number of columns, or tree::any_width.
template <Form form, int width>
class Walker {
public:
    explicit Walker(const WalkJob& job)
        : job_(job), tree_(job.tree), metric_(job.measure.metric), is_heap_(job.list.size() > most_inserted) {}

    int64_t run() {
        lower_bar(job_.list.back());
        if (is_heap_) std::reverse(job_.list.begin(), job_.list.end());
        visit(0);
        if (is_heap_) heap().sort();
        return pairs_;
    }

private:
    [[nodiscard]] HWY_INLINE bool is(Metric metric) const { return form == Form::general && metric_ == metric; }
    [[nodiscard]] HWY_INLINE int columns() const { return width == tree::any_width ? tree_.columns : width; }
    [[nodiscard]] tree::Heap heap() const { return {job_.list.data(), std::ssize(job_.list)}; }

    [[nodiscard]] HWY_INLINE DoubleVector join(DoubleVector a, DoubleVector b) const {
        return is(Metric::chebyshev) ? hn::Max(a, b) : hn::Add(a, b);
    }

    /// A column's term in a partial sum is the product of these.
    struct Factors {
        DoubleVector left;
        DoubleVector right;
    };

    [[nodiscard]] HWY_INLINE Factors of_difference(DoubleVector difference) const {
        if (is(Metric::manhattan) || is(Metric::chebyshev)) return {hn::Abs(difference), hn::Set(doubles, 1)};
        return {difference, difference};
    }

    struct Rows {
        const double* values;
    };
    struct Boxes {
        const double* lows;
    };

    [[nodiscard]] HWY_INLINE Factors factors(Rows rows, int column) const {
        const DoubleVector query = hn::Set(doubles, job_.point[column]);
        const DoubleVector value = hn::LoadU(doubles, rows.values + int64_t{column} * WideTree::leaf_rows);
        if (is(Metric::inner_product)) return {query, value};
        if constexpr (form != Form::periodic) return of_difference(hn::Sub(query, value));
        const DoubleVector period = hn::Set(doubles, job_.measure.periods[column]);
        const DoubleVector direct = hn::Abs(hn::Sub(query, value));
        const DoubleVector once = hn::Abs(hn::Sub(direct, period));
        const DoubleVector twice = hn::Abs(hn::Sub(direct, hn::Add(period, period)));
        return of_difference(hn::Min(direct, hn::Min(once, twice)));
    }

    [[nodiscard]] HWY_INLINE Factors factors(Boxes boxes, int column) const {
        const DoubleVector query = hn::Set(doubles, job_.point[column]);
        const double* sides = boxes.lows + int64_t{column} * 2 * WideTree::fan;
        const DoubleVector low = hn::LoadU(doubles, sides);
        const DoubleVector high = hn::LoadU(doubles, sides + WideTree::fan);
        if (is(Metric::inner_product)) return {query, job_.point[column] < 0 ? low : high};
        const DoubleVector zero = hn::Zero(doubles);
        const DoubleVector least = hn::Max(hn::Max(hn::Sub(query, high), hn::Sub(low, query)), zero);
        if constexpr (form != Form::periodic) return of_difference(least);
        const DoubleVector most = hn::Max(hn::Sub(query, low), hn::Sub(high, query));
        const DoubleVector period = hn::Set(doubles, job_.measure.periods[column]);
        const DoubleVector periods = hn::Add(period, period);
        const DoubleVector once = hn::Max(hn::Sub(least, period), hn::Sub(period, most));
        const DoubleVector twice = hn::Max(hn::Sub(least, periods), hn::Sub(periods, most));
        return of_difference(hn::Min(least, hn::Max(hn::Min(once, twice), zero)));
    }

    /// As tree::total(). A sum's first term needs no fusing: adding it to zero could change only the sign of
    /// a zero, which no key shows.
    template <int first = 0, int stride = 1, typename Lanes>
    [[nodiscard]] HWY_INLINE DoubleVector total(Lanes lanes) const {
        if constexpr (stride == distance_lanes || (width != tree::any_width && first + stride >= width)) {
            const Factors term = factors(lanes, first);
            return hn::Mul(term.left, term.right);
        } else {
            const DoubleVector sum = total<first, 2 * stride>(lanes);
            return first + stride < columns() ? join(sum, total<first + stride, 2 * stride>(lanes)) : sum;
        }
    }

    template <typename Lanes>
    [[nodiscard]] DoubleVector long_total(Lanes lanes) const {
        DoubleVector partial[distance_lanes];
        for (DoubleVector& sum : partial) sum = hn::Zero(doubles);
        for (int column = 0; column < columns(); ++column) {
            const Factors term = factors(lanes, column);
            DoubleVector& sum = partial[column % distance_lanes];
            sum = is(Metric::chebyshev) ? hn::Max(sum, term.left) : fused_multiply_add(term.left, term.right, sum);
        }
        for (int half = distance_lanes / 2; half > 0; half /= 2) {
            for (int i = 0; i < half; ++i) partial[i] = join(partial[i], partial[i + half]);
        }
        return partial[0];
    }

    template <typename Lanes>
    [[nodiscard]] HWY_INLINE DoubleVector keys_of(Lanes lanes) const {
        const DoubleVector sum = columns() <= distance_lanes ? total(lanes) : long_total(lanes);
        if (is(Metric::inner_product)) return hn::Sub(hn::Zero(doubles), sum);
        return is(Metric::cosine) ? hn::Mul(hn::Set(doubles, 0.5), sum) : sum;
    }

    void visit(int group) {
        const DoubleVector never = hn::Set(doubles, INFINITY);
        const uint32_t* first_indexes = tree_.first_indexes + int64_t{group} * WideTree::fan;
        int siblings = WideTree::fan;
        while (first_indexes[siblings - 1] == tree::no_index) --siblings;
        DoubleVector bounds[group_vectors];
        for (int i = 0; i < group_vectors; ++i) {
            const auto exists = hn::Lt(hn::Iota(doubles, i * double_lanes), hn::Set(doubles, siblings));
            bounds[i] = hn::IfThenElse(exists, keys_of(Boxes{tree_.lows(group, 0) + i * double_lanes}), never);
        }
        for (;;) {
            DoubleVector least = bounds[0];
            for (int i = 1; i < group_vectors; ++i) least = hn::Min(least, bounds[i]);
            least = hn::MinOfLanes(doubles, least);
            if (hn::GetLane(least) > bar_.key) return;
            uint32_t ties = 0;
            for (int i = 0; i < group_vectors; ++i) ties |= bits_of(hn::Eq(bounds[i], least)) << (i * double_lanes);
            const int sibling = std::countr_zero(ties);
            for (int i = 0; i < group_vectors; ++i) {
                const auto is_taken = hn::Eq(hn::Iota(doubles, i * double_lanes), hn::Set(doubles, sibling));
                bounds[i] = hn::IfThenElse(is_taken, never, bounds[i]);
            }
            if (!(Neighbor{hn::GetLane(least), tree_.first_row + first_indexes[sibling]} < bar_)) continue;
            const int node = group * WideTree::fan + sibling;
            node < tree_.first_leaf ? visit(node + 1) : search_leaf(node - tree_.first_leaf);
        }
    }

    void search_leaf(int leaf) {
        const int rows = tree_.rows_in(leaf);
        const DoubleVector bar = hn::Set(doubles, bar_.key);
        std::array<double, WideTree::leaf_rows> found;
        uint32_t hits = 0;
        for (int i = 0; i < WideTree::leaf_rows; i += double_lanes) {
            const DoubleVector some = keys_of(Rows{tree_.values(leaf, 0) + i});
            hn::StoreU(some, doubles, &found[i]);
            hits |= bits_of(hn::Le(some, bar)) << i;
        }
        pairs_ += rows;
        const uint32_t* indexes = tree_.indexes + int64_t{leaf} * WideTree::leaf_rows;
        for (hits &= UINT32_MAX >> (32 - rows); hits != 0; hits &= hits - 1) {
            const int i = std::countr_zero(hits);
            const Neighbor entry{found[i], tree_.first_row + indexes[i]};
            if (entry < bar_ && job_.admission.admits(job_.query, entry.row)) insert(entry);
        }
    }

    HWY_INLINE void insert(Neighbor entry) {
        if (is_heap_) {
            heap().replace_top(entry);
            return lower_bar(job_.list.front());
        }
        Neighbor* hole = &job_.list.back();
        for (; hole != job_.list.data() && entry < hole[-1]; --hole) *hole = hole[-1];
        *hole = entry;
        lower_bar(job_.list.back());
    }

    /// Every key is finite, so infinity is free to mark the nodes that are done.
    HWY_INLINE void lower_bar(Neighbor worst) {
        bar_ = std::min(worst, job_.limit);
        bar_.key = std::min(bar_.key, DBL_MAX);
    }

    const WalkJob& job_;
    const WideTree& tree_;
    Metric metric_;
    bool is_heap_;
    /// What a new neighbour must sort before.
    Neighbor bar_{};
    int64_t pairs_ = 0;
};

template <Form form>
int64_t walk_as(const WalkJob& job) {
    if (job.tree.columns == 3) return Walker<form, 3>(job).run();
    return Walker<form, tree::any_width>(job).run();
}

int64_t walk(const WalkJob& job) {
    if (job.measure.form() == Form::periodic) return walk_as<Form::periodic>(job);
    if (job.measure.form() == Form::squares && job.measure.metric != Metric::cosine) return walk_as<Form::squares>(job);
    return Walker<Form::general, tree::any_width>(job).run();
}
