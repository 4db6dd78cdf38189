// The int8 filter. Instructions multiply an unsigned byte by a signed one, so training rows are stored plus
// 128, and a query's sums start at −128 times its own sum. A row is a series of *blocks*: a word for that
// start (unused in a training row), then up to block_words words of four columns. Integer sums wrap, so only
// a block's final sum has to fit.

using Ints = hn::RebindToSigned<Floats>;
using IntVector = hn::Vec<Ints>;
using Shorts = hn::Repartition<int16_t, Floats>;
using ShortVector = hn::Vec<Shorts>;
constexpr Ints ints;
constexpr Shorts shorts;

constexpr int byte_offset = 128;
constexpr int largest_byte = 127;

/// Two 16-bit sums a pair: one of each word's first two columns, one of its last two. That takes half the
/// multiplications of widening every product, and costs about two thirds of a bit of precision.
struct ShortStep {
    using Sum = ShortVector;
    static constexpr int64_t block_words = 16;
    /// Rounding 32 columns adds at most √8 to this length, and by Cauchy-Schwarz a sum is then below 181².
    static constexpr double longest_half_block = 178;
    static_assert(2 * block_words == 32 && 181 * 181 <= INT16_MAX);

    /// The least scale at which no sum overflows.
    static double least_scale(Side side, std::span<const double> coordinates) {
        double longest_squared = 0;
        for (size_t begin = 0; begin < coordinates.size(); begin += 4 * block_words) {
            std::array<double, column_multiple> squares{};
            const size_t end = std::min<size_t>(begin + 4 * block_words, coordinates.size());
            for (size_t at = begin; at < end; at += column_multiple) {
                for (int64_t i = 0; i < column_multiple; i += double_lanes) {
                    const DoubleVector values = hn::LoadU(doubles, &coordinates[at + i]);
                    hn::StoreU(hn::MulAdd(values, values, hn::LoadU(doubles, &squares[i])), doubles,
                               &squares[i]);
                }
            }
            for (int i = 0; i < 8; ++i) squares[i] += squares[i + 8];
            for (int i = 0; i < 4; ++i) squares[i] += squares[i + 4];
            longest_squared = std::max({longest_squared, squares[0] + squares[1], squares[2] + squares[3]});
        }
        // x86 saturates the sum of two products. 255 · 128 fits, and rounding adds at most 1 to a pair.
        double largest_pair = 0;
        for (size_t i = 0; side == Side::query && i < coordinates.size(); i += 2) {
            largest_pair = std::max(largest_pair, std::fabs(coordinates[i] + coordinates[i + 1]));
        }
        return std::max(std::sqrt(longest_squared) / longest_half_block, largest_pair / largest_byte);
    }

    static uint32_t start_word(int32_t first_half, int32_t second_half) {
        return std::bit_cast<uint32_t>(
            std::array{static_cast<int16_t>(first_half), static_cast<int16_t>(second_half)});
    }

    static HWY_INLINE Sum start(WordVector word) { return hn::BitCast(shorts, word); }

    static HWY_INLINE Sum add(Sum sum, WordVector query, WordVector train) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
        // Given intrinsics, GCC runs the multiplications ahead and spills half of the tile.
        ShortVector products;
        asm("vpmaddubsw %[signed_bytes], %[unsigned_bytes], %[products]\n\t"
            "vpaddw %[products], %[sum], %[sum]"
            : [sum] "+v"(sum.raw), [products] "=&v"(products.raw)
            : [unsigned_bytes] "v"(train.raw), [signed_bytes] "v"(query.raw));
        return sum;
#else
        const ShortVector queries = hn::BitCast(shorts, query);
        const auto trains = hn::BitCast(hn::RebindToUnsigned<Shorts>(), train);
        const ShortVector low_train = hn::And(hn::BitCast(shorts, trains), hn::Set(shorts, 0xff));
        const ShortVector high_train = hn::BitCast(shorts, hn::ShiftRight<8>(trains));
        sum = hn::Add(sum, hn::Mul(hn::ShiftRight<8>(hn::ShiftLeft<8>(queries)), low_train));
        return hn::Add(sum, hn::Mul(hn::ShiftRight<8>(queries), high_train));
#endif
    }

    static HWY_INLINE IntVector total(Sum sum) {
        IntVector other = hn::Zero(ints);
        const IntVector some =
            hn::ReorderWidenMulAccumulate(ints, sum, hn::Set(shorts, 1), hn::Zero(ints), other);
        return hn::RearrangeToOddPlusEven(some, other);
    }
};

#if HWY_TARGET == HWY_AVX3
/// One 32-bit sum a pair, by AVX-512 VNNI. A row is a single block.
struct VnniStep {
    using Sum = IntVector;
    static constexpr int64_t block_words = max_filter_columns / 4;

    static double least_scale(Side /*side*/, std::span<const double> /*coordinates*/) { return 0; }

    static uint32_t start_word(int32_t first_half, int32_t second_half) { return first_half + second_half; }

    static HWY_INLINE Sum start(WordVector word) { return hn::BitCast(ints, word); }

    static HWY_INLINE Sum add(Sum sum, WordVector query, WordVector train) {
        // The intrinsic would need a Highway target that also demands extensions which Cascade Lake lacks.
        asm("vpdpbusd %[signed_bytes], %[unsigned_bytes], %[sum]"
            : [sum] "+v"(sum.raw)
            : [unsigned_bytes] "v"(train.raw), [signed_bytes] "v"(query.raw));
        return sum;
    }

    static HWY_INLINE IntVector total(Sum sum) { return sum; }
};
#endif

static_assert(max_filter_columns * byte_offset * largest_byte <= INT32_MAX);

template <typename Step>
int64_t byte_words(int64_t columns) {
    return divide_up(columns, 4) + divide_up(columns, 4 * Step::block_words);
}

/// Takes the offset off a query's block, and fills in its start.
template <typename Step>
void finish_query_block(uint32_t* block, int64_t columns) {
    std::array<int32_t, 2> starts{};
    auto* bytes = reinterpret_cast<uint8_t*>(block + 1);
    for (int64_t i = 0; i < columns; ++i) {
        const int value = bytes[i] - byte_offset;
        bytes[i] = static_cast<uint8_t>(value);
        starts[i / 2 % 2] -= byte_offset * value;
    }
    block[0] = Step::start_word(starts[0], starts[1]);
}

template <typename Step>
RoundedRow round_to_bytes(Metric metric, Side side, std::span<const double> coordinates, uint32_t* block) {
    constexpr hn::Rebind<int32_t, Doubles> narrow;
    constexpr hn::Rebind<uint8_t, Doubles> bytes;
    const double largest = largest_magnitude(coordinates);
    const bool in_range = largest <= max_coordinate;
    const double least =
        in_range ? std::max(largest / largest_byte, Step::least_scale(side, coordinates)) : 1;
    const float scale = std::max(float_above(least), min_row_scale);
    const DoubleVector inverse = hn::Set(doubles, 1.0 / scale);

    VectorMeter meter(metric);
    for (size_t begin = 0; begin < coordinates.size(); begin += 4 * Step::block_words) {
        const int64_t columns = std::min<int64_t>(4 * Step::block_words, coordinates.size() - begin);
        for (int64_t i = 0; i < columns; i += double_lanes) {
            const DoubleVector exact = hn::LoadU(doubles, &coordinates[begin + i]);
            const DoubleVector stored = in_range ? hn::Round(hn::Mul(exact, inverse)) : hn::Zero(doubles);
            meter.add(exact, hn::Mul(stored, hn::Set(doubles, scale)));
            const auto shifted = hn::Add(hn::DemoteTo(narrow, stored), hn::Set(narrow, byte_offset));
            hn::StoreU(hn::DemoteTo(bytes, shifted), bytes, reinterpret_cast<uint8_t*>(block + 1) + i);
        }
        block[0] = 0;
        if (side == Side::query) finish_query_block<Step>(block, columns);
        block += 1 + columns / 4;
    }
    return meter.finish(scale);
}

template <typename Step>
HWY_INLINE TileOf<IntVector> sum_block(const uint32_t* tile, const uint32_t* panel, int64_t count) {
    TileOf<typename Step::Sum> sums;
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) sums[i] = Step::start(hn::Set(words, tile[i / panel_vectors]));
    accumulate_words<Step>(sums, tile + tile_queries, panel + panel_rows, count - 1);
    TileOf<IntVector> totals;
    KNN_UNROLL
    for (int64_t i = 0; i < tile_vectors; ++i) totals[i] = Step::total(sums[i]);
    return totals;
}

template <typename Step>
Hit* run_byte_filter(const FilterJob& job, Hit* hits) {
    constexpr int64_t stride = 1 + Step::block_words;
    for (int64_t first = 0; first < job.queries; first += tile_queries) {
        const uint32_t* tile = job.tiles + first * job.words;
        TileOf<IntVector> totals = sum_block<Step>(tile, job.panel, std::min(stride, job.words));
        if constexpr (4 * Step::block_words < max_filter_columns) {
            for (int64_t word = stride; word < job.words; word += stride) {
                const TileOf<IntVector> more =
                    sum_block<Step>(tile + word * tile_queries, job.panel + word * panel_rows,
                                    std::min(stride, job.words - word));
                KNN_UNROLL
                for (int64_t i = 0; i < tile_vectors; ++i) totals[i] = hn::Add(totals[i], more[i]);
            }
        }
        TileOf<FloatVector> scores;
        KNN_UNROLL
        for (int64_t i = 0; i < tile_vectors; ++i) scores[i] = hn::ConvertTo(floats, totals[i]);
        hits = collect(job, first, scores, hits);
    }
    return hits;
}

template <typename Step>
Filter byte_filter(double column_cost) {
    return {column_cost, byte_words<Step>, round_to_bytes<Step>, run_byte_filter<Step>};
}
