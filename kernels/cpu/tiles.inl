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

/// Accumulates one float32 column as `metric` does.
template <Metric metric>
struct FloatStep {
    using Sum = FloatVector;

    static HWY_INLINE Sum zero() { return hn::Zero(floats); }

    static HWY_INLINE Sum add(Sum sum, WordVector query_words, WordVector train_words) {
        const FloatVector query = hn::BitCast(floats, query_words);
        const FloatVector train = hn::BitCast(floats, train_words);
        if constexpr (metric == Metric::inner_product) return hn::MulAdd(query, train, sum);
        const FloatVector difference = hn::Sub(query, train);
        if constexpr (metric == Metric::manhattan) return hn::Add(sum, hn::Abs(difference));
        if constexpr (metric == Metric::chebyshev) return hn::Max(sum, hn::Abs(difference));
        return hn::MulAdd(difference, difference, sum);
    }

    static HWY_INLINE FloatVector score(Sum sum) {
        return metric == Metric::inner_product ? sum : hn::Neg(sum);
    }
};

/// cut() for one query and one vector of the panel.
HWY_INLINE FloatVector cut_vector(const CutTerms& query, const float* train) {
    const FloatVector offsets = hn::Add(hn::Set(floats, query.offset), hn::Load(floats, train));
    const FloatVector score = hn::NegMulAdd(
        hn::Set(floats, query.length_weight), hn::Load(floats, train + 2 * panel_rows),
        hn::NegMulAdd(hn::Set(floats, query.residual_weight), hn::Load(floats, train + panel_rows), offsets));
    return hn::Mul(score,
                   hn::Mul(hn::Set(floats, query.inverse_scale), hn::Load(floats, train + 3 * panel_rows)));
}

/// Appends the pairs that cut() keeps, given one query's accumulators.
HWY_INLINE Hit* collect(const FilterJob& job, int64_t query,
                        const std::array<FloatVector, panel_vectors>& scores, Hit* hits) {
    uint64_t dropped = 0;
#pragma GCC unroll 4
    for (int64_t v = 0; v < panel_vectors; ++v) {
        const FloatVector cuts = cut_vector(job.query_terms[query], job.train_terms + v * float_lanes);
        std::array<uint8_t, 8> bits{};
        hn::StoreMaskBits(floats, hn::Lt(scores[v], cuts), bits.data());
        dropped |= (uint64_t{bits[0]} | uint64_t{bits[1]} << 8U) << (v * float_lanes);
    }
    uint64_t kept = dropped ^ (~uint64_t{0} >> (64 - panel_rows));
    if (HWY_LIKELY(kept == 0)) return hits;
    alignas(64) std::array<float, panel_rows> values;
#pragma GCC unroll 4
    for (int64_t v = 0; v < panel_vectors; ++v) hn::Store(scores[v], floats, &values[v * float_lanes]);
    for (; kept != 0; kept &= kept - 1) {
        const int row = std::countr_zero(kept);
        *hits++ = {static_cast<uint16_t>(query), static_cast<uint16_t>(row), values[row]};
    }
    return hits;
}

template <typename Step>
Hit* run_filter(const FilterJob& job, Hit* hits) {
    for (int64_t first = 0; first < job.queries; first += tile_queries) {
        const uint32_t* tile = job.tiles + first * job.words;
        const uint32_t* panel = job.panel;
        std::array<std::array<typename Step::Sum, panel_vectors>, tile_queries> sums;
#pragma GCC unroll 24
        for (int64_t i = 0; i < tile_queries * panel_vectors; ++i) {
            sums[i / panel_vectors][i % panel_vectors] = Step::zero();
        }
        for (int64_t word = 0; word < job.words; ++word, tile += tile_queries, panel += panel_rows) {
#pragma GCC unroll 6
            for (int64_t q = 0; q < tile_queries; ++q) {
                const WordVector query = hn::Set(words, tile[q]);
#pragma GCC unroll 4
                for (int64_t v = 0; v < panel_vectors; ++v) {
                    sums[q][v] = Step::add(sums[q][v], query, hn::Load(words, panel + v * float_lanes));
                }
            }
        }
#pragma GCC unroll 6
        for (int64_t q = 0; q < tile_queries; ++q) {
            std::array<FloatVector, panel_vectors> scores;
#pragma GCC unroll 4
            for (int64_t v = 0; v < panel_vectors; ++v) scores[v] = Step::score(sums[q][v]);
            hits = collect(job, first + q, scores, hits);
        }
    }
    return hits;
}
