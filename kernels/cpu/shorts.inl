// Rows of 16-bit integers, for single pairs. Each is scaled to about the same length, the greatest at which
// Cauchy-Schwarz keeps every sum within 32 bits.

constexpr double longest_short_row = 46000;
// Rounding adds at most half the root of the columns to that.
static_assert(max_sketched_columns <= 64 * 64 && 46032LL * 46032 <= INT32_MAX);

RoundedRow round_to_shorts(Metric metric, std::span<const double> coordinates, int16_t* out) {
    constexpr hn::Rebind<int32_t, Doubles> narrow;
    constexpr hn::Rebind<int16_t, Doubles> narrower;
    const auto columns = std::ssize(coordinates);
    DoubleVector squares = hn::Zero(doubles);
    for (int64_t i = 0; i < columns; i += double_lanes) {
        const DoubleVector values = hn::LoadU(doubles, &coordinates[i]);
        squares = hn::MulAdd(values, values, squares);
    }
    const double length = std::sqrt(hn::GetLane(hn::SumOfLanes(doubles, squares)));
    const double largest = largest_magnitude(coordinates);
    const bool in_range = largest <= max_coordinate;
    const double least = in_range ? std::max(largest / INT16_MAX, length / longest_short_row) : 1;
    const float scale = std::max(float_above(least), min_row_scale);
    const DoubleVector inverse = hn::Set(doubles, 1.0 / scale);

    VectorMeter meter(metric);
    for (int64_t i = 0; i < columns; i += double_lanes) {
        const DoubleVector exact = hn::LoadU(doubles, &coordinates[i]);
        const DoubleVector stored = in_range ? hn::Round(hn::Mul(exact, inverse)) : hn::Zero(doubles);
        meter.add(exact, hn::Mul(stored, hn::Set(doubles, scale)));
        hn::StoreU(hn::DemoteTo(narrower, hn::DemoteTo(narrow, stored)), narrower, out + i);
    }
    std::fill(out + columns, out + round_up(columns, short_multiple), 0);
    return meter.finish(scale);
}

template <size_t rows>
std::array<int32_t, rows> short_dots(const int16_t* a, const std::array<const int16_t*, rows>& others,
                                     int64_t count) {
    constexpr int64_t lanes = hn::MaxLanes(shorts);
    Vectors<IntVector, rows> some;
    Vectors<IntVector, rows> rest;
    KNN_UNROLL
    for (size_t row = 0; row < rows; ++row) some[row] = rest[row] = hn::Zero(ints);
    for (int64_t at = 0; at < count; at += short_multiple) {
        KNN_UNROLL
        for (int64_t i = 0; i < short_multiple; i += lanes) {
            const ShortVector values = hn::LoadU(shorts, a + at + i);
            KNN_UNROLL
            for (size_t row = 0; row < rows; ++row) {
                some[row] = hn::ReorderWidenMulAccumulate(
                    ints, values, hn::LoadU(shorts, others[row] + at + i), some[row], rest[row]);
            }
        }
    }
    std::array<int32_t, rows> dots{};
    KNN_UNROLL
    for (size_t row = 0; row < rows; ++row)
        dots[row] = hn::GetLane(hn::SumOfLanes(ints, hn::RearrangeToOddPlusEven(some[row], rest[row])));
    return dots;
}

HWY_FLATTEN int32_t short_dot(const int16_t* a, const int16_t* b, int64_t count) {
    return short_dots<1>(a, {b}, count)[0];
}

void add_shorts(double weight, const int16_t* HWY_RESTRICT row, std::span<double> sums) {
    for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * row[i];
}
