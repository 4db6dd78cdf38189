// The filter: a tile of queries against a panel, with every accumulator in a register.

using Floats = hn::CappedTag<float, 16>;
using FloatVector = hn::Vec<Floats>;
using Words = hn::RebindToUnsigned<Floats>;
using WordVector = hn::Vec<Words>;
constexpr Floats floats;
constexpr Words words;
constexpr int64_t float_lanes = hn::MaxLanes(floats);
constexpr int64_t panel_vectors = has_32_registers ? 4 : 2;
constexpr int64_t panel_rows = panel_vectors * float_lanes;

constexpr int64_t tile_vectors = tile_queries * panel_vectors;

/// Query after query. Loops over one must be unrolled, or it lives in memory.
template <typename Vector>
using TileOf = Vectors<Vector, tile_vectors>;

template <typename Step>
HWY_INLINE void accumulate_words(TileOf<typename Step::Sum>& sums, const uint32_t* tile,
                                 const uint32_t* panel, int64_t count) {
    const uint32_t* const end = tile + count * tile_queries;
    do {
        KNN_UNROLL
        for (int64_t i = 0; i < tile_vectors; ++i) {
            sums[i] = Step::add(sums[i], hn::Set(words, tile[i / panel_vectors]),
                                hn::Load(words, panel + i % panel_vectors * float_lanes));
        }
        tile += tile_queries;
        panel += panel_rows;
    } while (tile != end);
}

HWY_INLINE uint64_t mask_bits(hn::Mask<Floats> mask) {
    std::array<uint8_t, 8> bytes{};
    hn::StoreMaskBits(floats, mask, bytes.data());
    return float_lanes <= 8 ? bytes[0] : bytes[0] | uint64_t{bytes[1]} << 8U;
}

/// Which of one query's scores against one vector of the panel are below cut().
HWY_INLINE auto is_dropped(FloatVector scores, const CutTerms& query, const float* train) {
    const auto term = [&](int64_t index) HWY_ATTR { return hn::Load(floats, train + index * panel_rows); };
    FloatVector cuts = hn::Add(hn::Set(floats, query.offset), term(0));
    cuts = hn::NegMulAdd(hn::Set(floats, query.residual_weight), term(1), cuts);
    cuts = hn::NegMulAdd(hn::Set(floats, query.length_weight), term(2), cuts);
    return hn::Lt(scores, hn::Mul(cuts, hn::Mul(hn::Set(floats, query.inverse_scale), term(3))));
}

constexpr int64_t tile_pairs = tile_queries * panel_rows;
static_assert(64 % panel_rows == 0);

/// A bit for each pair, query after query.
using TileBits = std::array<uint64_t, divide_up(tile_pairs, 64)>;

/// As in most tiles. Learning only that is much quicker than learning which are kept.
HWY_INLINE bool are_all_dropped(const Cuts& cuts, int64_t first, const TileOf<FloatVector>& scores) {
    auto all = hn::FirstN(floats, float_lanes);
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) {
        // Vector after vector, so that the rows' terms are loaded once.
        const int64_t query = i % tile_queries;
        const int64_t vector = i / tile_queries;
        all = hn::And(all, is_dropped(scores[query * panel_vectors + vector], cuts.of_queries[first + query],
                                      cuts.of_rows + vector * float_lanes));
    }
    return hn::AllTrue(floats, all);
}

/// Adds the pairs that the mirrored cuts keep.
HWY_INLINE void keep_mirrored(const Cuts& cuts, int64_t first, const float* scores, TileBits& kept) {
    KNN_UNROLL
    for (int64_t query = 0; query < tile_queries; ++query) {
        if (cuts.wanted_queries[first + query] == 0) continue;
        uint64_t dropped = 0;
        KNN_UNROLL
        for (int64_t row = 0; row < panel_rows; row += float_lanes) {
            dropped |= mask_bits(is_dropped(hn::Load(floats, scores + query * panel_rows + row),
                                            cuts.of_queries[first + query], cuts.of_rows + row))
                       << row;
        }
        kept[query * panel_rows / 64] |= (cuts.wanted_rows & ~dropped) << (query * panel_rows % 64);
    }
}

/// Appends the pairs that cut() keeps, of the tile that starts at query `first`.
HWY_INLINE Hit* collect(const FilterJob& job, int64_t first, const TileOf<FloatVector>& scores, Hit* hits) {
    constexpr uint64_t first_rows = ~uint64_t{0} / (~uint64_t{0} >> (64 - panel_rows));
    TileBits kept;
    kept.fill(job.cuts.wanted_rows * first_rows);
    kept.back() >>= 64 * kept.size() - tile_pairs;
    alignas(64) std::array<float, tile_pairs> values;
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) {
        const auto dropped = is_dropped(scores[i], job.cuts.of_queries[first + i / panel_vectors],
                                        job.cuts.of_rows + i % panel_vectors * float_lanes);
        kept[i * float_lanes / 64] &= ~(mask_bits(dropped) << (i * float_lanes % 64));
        hn::Store(scores[i], floats, &values[i * float_lanes]);
    }
    if (HWY_UNLIKELY(job.mirrored.wanted_rows != 0) && !are_all_dropped(job.mirrored, first, scores))
        keep_mirrored(job.mirrored, first, values.data(), kept);
    KNN_UNROLL
    for (size_t part = 0; part < kept.size(); ++part) {
        for (uint64_t bits = kept[part]; HWY_UNLIKELY(bits != 0); bits &= bits - 1) {
            const size_t pair = 64 * part + std::countr_zero(bits);
            *hits++ = {static_cast<uint16_t>(first + pair / panel_rows),
                       static_cast<uint16_t>(pair % panel_rows), values[pair]};
        }
    }
    return hits;
}

/// Accumulates one float32 column as `metric` does.
template <Metric metric>
struct FloatStep {
    using Sum = FloatVector;

    static HWY_INLINE Sum add(Sum sum, WordVector query_words, WordVector train_words) {
        const FloatVector query = hn::BitCast(floats, query_words);
        const FloatVector train = hn::BitCast(floats, train_words);
        if constexpr (metric == Metric::inner_product) return hn::MulAdd(query, train, sum);
        const FloatVector difference = hn::Sub(query, train);
        if constexpr (metric == Metric::manhattan) return hn::Add(sum, hn::Abs(difference));
        if constexpr (metric == Metric::chebyshev) return hn::Max(sum, hn::Abs(difference));
        return hn::MulAdd(difference, difference, sum);
    }
};

template <Metric metric>
Hit* run_float_filter(const FilterJob& job, Hit* hits) {
    for (int64_t first = 0; first < job.queries; first += tile_queries) {
        TileOf<FloatVector> sums;
        KNN_UNROLL
        for (int64_t i = 0; i < tile_vectors; ++i) sums[i] = hn::Zero(floats);
        accumulate_words<FloatStep<metric>>(sums, job.tiles + first * job.words, job.panel, job.words);
        if constexpr (metric != Metric::inner_product) {
            KNN_UNROLL
            for (int64_t i = 0; i < tile_vectors; ++i) sums[i] = hn::Neg(sums[i]);
        }
        hits = collect(job, first, sums, hits);
    }
    return hits;
}

int64_t float_words(int64_t columns) {
    return columns;
}

template <Metric metric>
Filter float_filter(double column_cost) {
    return {column_cost, float_words, round_to_float32, run_float_filter<metric>};
}
