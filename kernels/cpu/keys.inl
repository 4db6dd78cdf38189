// The float64 distance of core/distance.hpp on vectors. Rows pass through the stack in segments, so that no
// width needs more memory.

using Doubles = hn::CappedTag<double, distance_lanes>;
using DoubleVector = hn::Vec<Doubles>;
constexpr Doubles doubles;
constexpr int64_t double_lanes = hn::MaxLanes(doubles);

constexpr int64_t segment_columns = 1024;
static_assert(segment_columns % distance_lanes == 0);

using Segment = std::array<double, segment_columns>;
using PartialSums = std::array<double, distance_lanes>;

/// Highway's MulAdd rounds twice where the processor has no such instruction.
HWY_INLINE DoubleVector fused_multiply_add(DoubleVector a, DoubleVector b, DoubleVector c) {
    if constexpr (has_fused_multiply_add) return hn::MulAdd(a, b, c);
    std::array<std::array<double, double_lanes>, 3> lanes{};
    hn::StoreU(a, doubles, lanes[0].data());
    hn::StoreU(b, doubles, lanes[1].data());
    hn::StoreU(c, doubles, lanes[2].data());
    for (int64_t i = 0; i < double_lanes; ++i) lanes[2][i] = std::fma(lanes[0][i], lanes[1][i], lanes[2][i]);
    return hn::LoadU(doubles, lanes[2].data());
}

template <typename Stored>
HWY_INLINE void convert(const std::byte* HWY_RESTRICT elements, int64_t count, double* HWY_RESTRICT out) {
    for (int64_t i = 0; i < count; ++i) {
        Stored value{};
        std::memcpy(&value, elements + i * sizeof value, sizeof value);
        out[i] = value;
    }
}

/// Widens `count` columns from `first` on, pads them, and returns the padded count.
int64_t load_values(RowsView rows, int64_t index, int64_t first, int64_t count, double* out) {
    const std::byte* elements = rows.row(index) + first * element_bytes(rows.type);
    const int64_t padded = round_up(count, column_multiple);
    if (padded != count) std::fill_n(out + padded - column_multiple, column_multiple, 0.0);
    if (rows.type == ElementType::float32) {
        convert<float>(elements, count, out);
    } else if (rows.type == ElementType::uint8) {
        convert<uint8_t>(elements, count, out);
    } else if (rows.type == ElementType::int8) {
        convert<int8_t>(elements, count, out);
    } else {
        widen(elements, rows.type, std::span(out, count));
    }
    return padded;
}

int64_t load_columns(const Points& points, int64_t index, int64_t first, int64_t count, double* out) {
    const int64_t padded = load_values(points.rows, index, first, count, out);
    if (points.metric != Metric::cosine) return padded;
    const DoubleVector scale = hn::Set(doubles, points.factors[index].scale);
    const DoubleVector norm = hn::Set(doubles, points.factors[index].norm);
    for (int64_t i = 0; i < padded; i += double_lanes) {
        hn::StoreU(hn::Div(hn::Mul(hn::LoadU(doubles, out + i), scale), norm), doubles, out + i);
    }
    return padded;
}

void load(const Points& points, int64_t index, double* out) {
    load_columns(points, index, 0, points.rows.columns, out);
}

template <Metric metric>
HWY_INLINE DoubleVector accumulate_vector(DoubleVector partial, DoubleVector query, DoubleVector train) {
    if constexpr (metric == Metric::inner_product) return fused_multiply_add(query, train, partial);
    const DoubleVector difference = hn::Sub(query, train);
    if constexpr (metric == Metric::manhattan) return hn::Add(partial, hn::Abs(difference));
    if constexpr (metric == Metric::chebyshev) return hn::Max(partial, hn::Abs(difference));
    return fused_multiply_add(difference, difference, partial);
}

template <Metric metric>
HWY_INLINE void accumulate_columns(const double* query, const double* train, int64_t padded,
                                   PartialSums& partial) {
    constexpr int64_t vectors = distance_lanes / double_lanes;
    Vectors<DoubleVector, vectors> sums;
    for (int64_t v = 0; v < vectors; ++v) sums[v] = hn::LoadU(doubles, &partial[v * double_lanes]);
    for (int64_t column = 0; column < padded; column += distance_lanes) {
        for (int64_t v = 0; v < vectors; ++v) {
            const int64_t at = column + v * double_lanes;
            sums[v] = accumulate_vector<metric>(sums[v], hn::LoadU(doubles, query + at),
                                                hn::LoadU(doubles, train + at));
        }
    }
    for (int64_t v = 0; v < vectors; ++v) hn::StoreU(sums[v], doubles, &partial[v * double_lanes]);
}

template <Metric metric>
HWY_INLINE double total(PartialSums partial) {
    if constexpr (metric == Metric::chebyshev) return std::ranges::max(partial);
    static_assert(distance_lanes == 16);
    for (int i = 0; i < 8; ++i) partial[i] += partial[i + 8];
    for (int i = 0; i < 4; ++i) partial[i] += partial[i + 4];
    return (partial[0] + partial[2]) + (partial[1] + partial[3]);
}

HWY_INLINE void prefetch_row(RowsView rows, int64_t index) {
    const int64_t bytes = std::min(rows.row_bytes(), 4 * kibibyte);
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(rows.row(index) + at);
}

template <Metric metric>
void keys_of(const Points& queries, int64_t query, const Points& train, std::span<const int32_t> rows,
             double* out) {
    constexpr int64_t group_rows = 32;
    constexpr int64_t rows_ahead = 3;
    alignas(64) Segment query_values;
    alignas(64) Segment train_values;
    alignas(64) std::array<PartialSums, group_rows> partials;
    for (int64_t i = 0; i < std::min(rows_ahead, std::ssize(rows)); ++i) prefetch_row(train.rows, rows[i]);
    for (int64_t begin = 0; begin < std::ssize(rows); begin += group_rows) {
        const int64_t group = std::min(group_rows, std::ssize(rows) - begin);
        std::fill_n(partials.begin(), group, PartialSums{});
        for (int64_t first = 0; first < train.rows.columns; first += segment_columns) {
            const int64_t count = std::min(segment_columns, train.rows.columns - first);
            const int64_t padded = load_columns(queries, query, first, count, query_values.data());
            for (int64_t i = 0; i < group; ++i) {
                const int64_t ahead = begin + i + rows_ahead;
                if (first == 0 && ahead < std::ssize(rows)) prefetch_row(train.rows, rows[ahead]);
                load_columns(train, rows[begin + i], first, count, train_values.data());
                accumulate_columns<metric>(query_values.data(), train_values.data(), padded, partials[i]);
            }
        }
        for (int64_t i = 0; i < group; ++i)
            out[begin + i] = key_of_total(train.metric, total<metric>(partials[i]));
    }
}

int64_t count_differing_bits(const std::byte* a, const std::byte* b, int64_t bytes) {
    int64_t count = 0;
    int64_t at = 0;
    for (; at + 8 <= bytes; at += 8) {
        uint64_t a_word = 0;
        uint64_t b_word = 0;
        std::memcpy(&a_word, a + at, sizeof a_word);
        std::memcpy(&b_word, b + at, sizeof b_word);
        count += std::popcount(a_word ^ b_word);
    }
    for (; at < bytes; ++at) count += std::popcount(std::to_integer<unsigned>(a[at] ^ b[at]));
    return count;
}

void bit_keys(const std::byte* query, RowsView train, std::span<const int32_t> rows, double* out) {
    for (size_t i = 0; i < rows.size(); ++i) {
        out[i] = static_cast<double>(count_differing_bits(query, train.row(rows[i]), train.columns));
    }
}

void keys(const Points& queries, int64_t query, const Points& train, std::span<const int32_t> rows,
          double* out) {
    switch (train.metric) {
        case Metric::inner_product:
            return keys_of<Metric::inner_product>(queries, query, train, rows, out);
        case Metric::manhattan:
            return keys_of<Metric::manhattan>(queries, query, train, rows, out);
        case Metric::chebyshev:
            return keys_of<Metric::chebyshev>(queries, query, train, rows, out);
        case Metric::hamming:
            return bit_keys(queries.rows.row(query), train.rows, rows, out);
        default:
            return keys_of<Metric::euclidean>(queries, query, train, rows, out);
    }
}

HWY_INLINE double largest_lane(DoubleVector vector) {
    return hn::GetLane(hn::MaxOfLanes(doubles, vector));
}

bool inspect(Metric metric, RowsView rows, int64_t index, UnitFactors& factors) {
    if (metric == Metric::hamming) return true;
    alignas(64) Segment values;
    const auto load_segment = [&](int64_t first) {
        return load_values(rows, index, first, std::min(segment_columns, rows.columns - first),
                           values.data());
    };
    DoubleVector largest = hn::Zero(doubles);
    for (int64_t first = 0; first < rows.columns; first += segment_columns) {
        const int64_t padded = load_segment(first);
        auto valid = hn::FirstN(doubles, double_lanes);
        for (int64_t i = 0; i < padded; i += double_lanes) {
            const DoubleVector magnitude = hn::Abs(hn::LoadU(doubles, &values[i]));
            valid = hn::And(valid, hn::Le(magnitude, hn::Set(doubles, max_magnitude)));
            largest = hn::Max(largest, magnitude);
        }
        if (!hn::AllTrue(doubles, valid)) return false;
    }
    if (metric != Metric::cosine) return true;

    const double scale = unit_scale(largest_lane(largest));
    PartialSums partial{};
    for (int64_t first = 0; first < rows.columns; first += segment_columns) {
        const int64_t padded = load_segment(first);
        for (int64_t i = 0; i < padded; ++i) values[i] *= scale;
        accumulate_columns<Metric::inner_product>(values.data(), values.data(), padded, partial);
    }
    factors = {scale, std::sqrt(total<Metric::inner_product>(partial))};
    return factors.norm > 0;
}
