// A second look, in float32, at pairs that the int8 filter left in doubt. It reads rows as they are stored,
// so nothing but the sum is rounded. docs/exactness.md has the bound.

HWY_INLINE float squared_distance(const float* query, const float* train, int64_t columns) {
    const hn::ScalableTag<float> tag;
    const auto lanes = static_cast<int64_t>(hn::Lanes(tag));
    const auto add = [&](auto sum, int64_t at) HWY_ATTR {
        const auto difference = hn::Sub(hn::LoadU(tag, query + at), hn::LoadU(tag, train + at));
        return hn::MulAdd(difference, difference, sum);
    };
    auto even = hn::Zero(tag);
    auto odd = hn::Zero(tag);
    int64_t column = 0;
    for (; column + 2 * lanes <= columns; column += 2 * lanes) {
        even = add(even, column);
        odd = add(odd, column + lanes);
    }
    float sum = hn::GetLane(hn::SumOfLanes(tag, hn::Add(even, odd)));
    for (; column < columns; ++column)
        sum += (query[column] - train[column]) * (query[column] - train[column]);
    return sum;
}

int64_t screen(const std::byte* query, RowsView train, std::span<int32_t> rows, double most_key) {
    constexpr int64_t rows_ahead = 4;
    const double most_sum = most_key * (1.0 + float32_error(train.columns)) + 0x1p-100;
    // A sum that has overflowed shows only that the key is near this or above it.
    if (most_sum >= FLT_MAX) return std::ssize(rows);
    for (int64_t i = 0; i < std::min(rows_ahead, std::ssize(rows)); ++i) prefetch_row(train, rows[i]);
    int64_t kept = 0;
    for (int64_t i = 0; i < std::ssize(rows); ++i) {
        if (i + rows_ahead < std::ssize(rows)) prefetch_row(train, rows[i + rows_ahead]);
        const float sum = squared_distance(reinterpret_cast<const float*>(query),
                                           reinterpret_cast<const float*>(train.row(rows[i])), train.columns);
        rows[kept] = rows[i];
        kept += sum > most_sum ? 0 : 1;
    }
    return kept;
}
