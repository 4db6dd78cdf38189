// Keys and bounds in a WideTree. A lane is a row of a leaf or a node of a group, and performs the operations
// of kernels/tree/measure.hpp.

using tree::Form;
using tree::WideTree;

constexpr int group_vectors = WideTree::fan / double_lanes;
static_assert(group_vectors * double_lanes == WideTree::fan && WideTree::leaf_rows <= 32);

/// Lane i is bit i.
HWY_INLINE uint32_t bits_of(hn::Mask<Doubles> mask) {
    std::array<uint8_t, 8> bytes{};
    hn::StoreMaskBits(doubles, mask, bytes.data());
    return bytes[0];
}

// What a vector of keys is of.
struct LeafRows {
    const double* values;
};
struct Boxes {
    const double* lows;
};
struct FarSides {
    const double* lows;
};

/// As tree::PlainGauge. `width` is the number of columns, or tree::any_width.
template <Form form, int width>
class Gauge {
public:
    Gauge(const tree::Measure& measure, const WideTree& tree, const double* point)
        : tree_(tree), point_(point), periods_(measure.periods), metric_(measure.metric) {}

    template <typename Lanes>
    [[nodiscard]] HWY_INLINE DoubleVector keys_of(Lanes lanes) const {
        const DoubleVector sum = columns() <= distance_lanes ? total(lanes) : long_total(lanes);
        if (is(Metric::inner_product)) return hn::Sub(hn::Zero(doubles), sum);
        return is(Metric::cosine) ? hn::Mul(hn::Set(doubles, 0.5), sum) : sum;
    }

    [[nodiscard]] uint32_t near(int group, double limit) const { return boxes_within<Boxes>(group, limit); }
    [[nodiscard]] uint32_t inside(int group, double limit) const {
        return boxes_within<FarSides>(group, limit);
    }

    uint32_t hits(int leaf, double limit) {
        uint32_t mask = 0;
        for (int i = 0; i < WideTree::leaf_rows; i += double_lanes) {
            const DoubleVector some = keys_of(LeafRows{tree_.values(leaf, 0) + i});
            hn::StoreU(some, doubles, &keys_[i]);
            mask |= bits_of(hn::Le(some, hn::Set(doubles, limit))) << i;
        }
        return mask;
    }

    [[nodiscard]] double key(int /*leaf*/, int i) const { return keys_[i]; }

private:
    template <typename Lanes>
    [[nodiscard]] HWY_INLINE uint32_t boxes_within(int group, double limit) const {
        uint32_t mask = 0;
        for (int i = 0; i < WideTree::fan; i += double_lanes)
            mask |= bits_of(hn::Le(keys_of(Lanes{tree_.lows(group, 0) + i}), hn::Set(doubles, limit))) << i;
        return mask;
    }

    [[nodiscard]] HWY_INLINE bool is(Metric metric) const {
        return form == Form::general && metric_ == metric;
    }
    [[nodiscard]] HWY_INLINE int columns() const { return width == tree::any_width ? tree_.columns : width; }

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

    [[nodiscard]] HWY_INLINE Factors factors(LeafRows rows, int column) const {
        const DoubleVector query = hn::Set(doubles, point_[column]);
        const DoubleVector value = hn::LoadU(doubles, rows.values + int64_t{column} * WideTree::leaf_rows);
        if (is(Metric::inner_product)) return {query, value};
        if constexpr (form != Form::periodic) return of_difference(hn::Sub(query, value));
        const DoubleVector period = hn::Set(doubles, periods_[column]);
        const DoubleVector direct = hn::Abs(hn::Sub(query, value));
        const DoubleVector once = hn::Abs(hn::Sub(direct, period));
        const DoubleVector twice = hn::Abs(hn::Sub(direct, hn::Add(period, period)));
        return of_difference(hn::Min(direct, hn::Min(once, twice)));
    }

    [[nodiscard]] HWY_INLINE Factors factors(Boxes boxes, int column) const {
        const DoubleVector query = hn::Set(doubles, point_[column]);
        const double* sides = boxes.lows + int64_t{column} * 2 * WideTree::fan;
        const DoubleVector low = hn::LoadU(doubles, sides);
        const DoubleVector high = hn::LoadU(doubles, sides + WideTree::fan);
        if (is(Metric::inner_product)) return {query, point_[column] < 0 ? low : high};
        const DoubleVector zero = hn::Zero(doubles);
        const DoubleVector least = hn::Max(hn::Max(hn::Sub(query, high), hn::Sub(low, query)), zero);
        if constexpr (form != Form::periodic) return of_difference(least);
        const DoubleVector most = hn::Max(hn::Sub(query, low), hn::Sub(high, query));
        const DoubleVector period = hn::Set(doubles, periods_[column]);
        const DoubleVector periods = hn::Add(period, period);
        const DoubleVector once = hn::Max(hn::Sub(least, period), hn::Sub(period, most));
        const DoubleVector twice = hn::Max(hn::Sub(least, periods), hn::Sub(periods, most));
        return of_difference(hn::Min(least, hn::Max(hn::Min(once, twice), zero)));
    }

    [[nodiscard]] HWY_INLINE Factors factors(FarSides boxes, int column) const {
        const DoubleVector query = hn::Set(doubles, point_[column]);
        const double* sides = boxes.lows + int64_t{column} * 2 * WideTree::fan;
        const DoubleVector low = hn::LoadU(doubles, sides);
        const DoubleVector high = hn::LoadU(doubles, sides + WideTree::fan);
        if (is(Metric::inner_product)) return {query, point_[column] < 0 ? high : low};
        const DoubleVector most = hn::Max(hn::Sub(query, low), hn::Sub(high, query));
        if constexpr (form != Form::periodic) return of_difference(most);
        const DoubleVector least =
            hn::Max(hn::Max(hn::Sub(query, high), hn::Sub(low, query)), hn::Zero(doubles));
        const DoubleVector period = hn::Set(doubles, periods_[column]);
        return of_difference(hn::Min(most, hn::Max(hn::Sub(period, least), hn::Sub(most, period))));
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
            sum = is(Metric::chebyshev) ? hn::Max(sum, term.left)
                                        : fused_multiply_add(term.left, term.right, sum);
        }
        for (int half = distance_lanes / 2; half > 0; half /= 2) {
            for (int i = 0; i < half; ++i) partial[i] = join(partial[i], partial[i + half]);
        }
        return partial[0];
    }

    const WideTree& tree_;
    const double* point_;
    const double* periods_;
    Metric metric_;
    std::array<double, WideTree::leaf_rows> keys_;
};

/// Calls use.operator()<form, width>() for the Gauge that suits a measure.
template <typename Use>
HWY_INLINE int64_t with_gauge(const tree::Measure& measure, Use use) {
    if (measure.form() == Form::periodic) {
        return measure.columns == 3 ? use.template operator()<Form::periodic, 3>()
                                    : use.template operator()<Form::periodic, tree::any_width>();
    }
    if (measure.form() == Form::general || measure.metric == Metric::cosine)
        return use.template operator()<Form::general, tree::any_width>();
    return measure.columns == 3 ? use.template operator()<Form::squares, 3>()
                                : use.template operator()<Form::squares, tree::any_width>();
}
