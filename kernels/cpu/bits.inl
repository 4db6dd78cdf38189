// The filter for hamming, which is exact. Vectors count bits by looking up four at a time, so bytes are
// stored already split: four columns take one word of their low halves and one of their high halves.

constexpr uint32_t low_halves = 0x0f0f0f0f;

#if HWY_TARGET == HWY_SCALAR
struct BitStep {
    using Sum = WordVector;
    static constexpr int64_t block_words = max_filter_columns;

    static HWY_INLINE Sum zero() { return hn::Zero(words); }

    static HWY_INLINE Sum add(Sum sum, WordVector query, WordVector train) {
        return hn::Add(sum, hn::Set(words, std::popcount(hn::GetLane(hn::Xor(query, train)))));
    }

    static HWY_INLINE WordVector total(Sum sum) { return sum; }
};
#else
/// Four 8-bit sums a pair, each of which gains at most 4 from a word.
struct BitStep {
    using Bytes = hn::Repartition<uint8_t, Floats>;
    using Sum = hn::Vec<Bytes>;
    static constexpr int64_t block_words = UINT8_MAX / 4;

    static HWY_INLINE Sum zero() { return hn::Zero(Bytes()); }

    static HWY_INLINE Sum add(Sum sum, WordVector query, WordVector train) {
        alignas(16) static constexpr std::array<uint8_t, 16> counts{0, 1, 1, 2, 1, 2, 2, 3,
                                                                    1, 2, 2, 3, 2, 3, 3, 4};
        const Sum halves = hn::BitCast(Bytes(), hn::Xor(query, train));
        return hn::Add(sum, hn::TableLookupBytes(hn::LoadDup128(Bytes(), counts.data()), halves));
    }

    static HWY_INLINE WordVector total(Sum sum) {
        const WordVector four = hn::BitCast(words, sum);
        const WordVector even_bytes = hn::Set(words, 0x00ff00ff);
        const WordVector two =
            hn::Add(hn::And(four, even_bytes), hn::And(hn::ShiftRight<8>(four), even_bytes));
        return hn::Add(hn::And(two, hn::Set(words, 0xffff)), hn::ShiftRight<16>(two));
    }
};
#endif

int64_t bit_words(int64_t columns) {
    return 2 * divide_up(columns, 4);
}

void split_bits(std::span<const std::byte> row, uint32_t* out) {
    const auto split = [&](size_t first, size_t count) {
        uint32_t word = 0;
        std::memcpy(&word, &row[first], count);
        out[first / 2] = word & low_halves;
        out[first / 2 + 1] = word >> 4U & low_halves;
    };
    const size_t whole = row.size() / 4 * 4;
    for (size_t first = 0; first < whole; first += 4) split(first, 4);
    if (whole < row.size()) split(whole, row.size() - whole);
}

HWY_INLINE TileOf<WordVector> count_block(const uint32_t* tile, const uint32_t* panel, int64_t count) {
    TileOf<BitStep::Sum> sums;
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) sums[i] = BitStep::zero();
    accumulate_words<BitStep>(sums, tile, panel, count);
    TileOf<WordVector> totals;
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) totals[i] = BitStep::total(sums[i]);
    return totals;
}

Hit* run_bit_filter(const FilterJob& job, Hit* hits) {
    constexpr hn::RebindToSigned<Floats> counts;
    for (int64_t first = 0; first < job.queries; first += tile_queries) {
        const uint32_t* tile = job.tiles + first * job.words;
        TileOf<FloatVector> scores;
        KNN_UNROLL
        for (int64_t i = 0; i < tile_vectors; ++i) scores[i] = hn::Zero(floats);
        for (int64_t word = 0; word < job.words; word += BitStep::block_words) {
            const TileOf<WordVector> totals =
                count_block(tile + word * tile_queries, job.panel + word * panel_rows,
                            std::min(BitStep::block_words, job.words - word));
            KNN_UNROLL
            for (int64_t i = 0; i < tile_vectors; ++i) {
                scores[i] = hn::Sub(scores[i], hn::ConvertTo(floats, hn::BitCast(counts, totals[i])));
            }
        }
        hits = collect(job, first, scores, hits);
    }
    return hits;
}

static_assert(8 * max_filter_columns <= 1 << 24, "float32 must hold every count");
