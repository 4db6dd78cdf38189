// Hamming has a filter of its own, and more ties than any other metric.

#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

constexpr ElementType bit_type = ElementType::uint8;

Problem random_bits(int64_t k, int64_t rows, int64_t queries, int64_t columns) {
    return random_problem({Metric::hamming, k}, rows, queries, columns, bit_type);
}

/// One value in `rarity` is 1.
Table booleans(int64_t rows, int64_t columns, int64_t rarity, uint64_t seed) {
    Random random(seed);
    return {bit_type, rows, columns, [&](int64_t, int64_t) { return random.below(rarity) == 0 ? 1.0 : 0.0; }};
}

TEST_P(FilterTest, HammingInAnyWidth) {
    for (const int64_t columns :
         {1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 25, 32, 63, 64, 65, 123, 124, 125, 128, 129, 250, 257, 1001}) {
        expect_exact(random_bits(4, 300, 7, columns));
    }
}

TEST_P(FilterTest, HammingWhereEveryBitDiffers) {
    // These counts are the first to overflow a narrow sum.
    for (const int64_t columns : {31, 32, 33, 124, 128, 129, 256, 8191, 8192, 8193, 32768, 70001}) {
        const Table rows(bit_type, 5, columns, [](int64_t row, int64_t column) {
            return column < row / 2 ? 15.0 : static_cast<double>(row % 2 * 255);
        });
        for (const int64_t k : {2, 4}) expect_exact({{Metric::hamming, k}, rows, rows});
    }
}

TEST_P(FilterTest, HammingInTheWidestRows) {
    const Table rows(bit_type, 2, max_columns, [](int64_t row, int64_t) { return row == 0 ? 0.0 : 255.0; });
    expect_exact({{Metric::hamming, 2}, rows, rows.slice({0, 1})},
                 {.device_multiples = 2, .sample = RowsView{.columns = max_columns, .type = bit_type}});
}

TEST_P(FilterTest, HammingAroundTileEdges) {
    for (const int64_t count : {1, 63, 64, 65, 127, 129, 257}) {
        expect_exact(random_bits(3, count, 13, 9));
        expect_exact(random_bits(3, 70, count, 9));
    }
}

TEST_P(FilterTest, HammingWithMassesOfTies) {
    for (const int64_t k : {1, 10, 1000}) {
        expect_exact(random_bits(k, 20000, 5, 1));
        for (const int64_t rarity : {1, 2, 50}) {
            expect_exact({{Metric::hamming, k}, booleans(9000, 11, rarity, 1), booleans(5, 11, rarity, 2)});
        }
    }
}

TEST_P(FilterTest, HammingSelfJoins) {
    for (const Table& rows : {random_rows(bit_type, 400, 6, 1), booleans(400, 5, 3, 1)}) {
        const int64_t first = (int64_t{1} << 32) - 100;
        const Problem problem{{Metric::hamming, 8, true}, rows, rows, first, first};
        expect_exact(problem);
        expect_exact(problem, {.batch_rows = 150, .chunk_rows = 77, .runs = 2, .device_multiples = 2});
    }
}

TEST_P(FilterTest, HammingStreamed) {
    const Problem problem = random_bits(10, 3000, 40, 21);
    expect_exact(problem, {.batch_rows = 15, .chunk_rows = 333, .runs = 3});
    expect_exact(problem, {.batch_rows = 25, .chunk_rows = 701, .runs = 2, .device_multiples = 2});
    expect_exact(random_bits(100, 150, 9, 3), {.chunk_rows = 1, .runs = 3});
}

TEST_P(FilterTest, HammingUnderLimits) {
    constexpr int64_t k = 12;
    for (const int64_t columns : {2, 19}) {
        const Problem problem = random_bits(k, 1500, 30, columns);
        const std::vector<Neighbor>& lists = expected_lists(problem, problem.rows());
        std::vector<Neighbor> limits;
        for (int64_t query = 0; query < problem.queries.rows(); ++query) {
            const Neighbor entry = lists[query * k + query * 7 % k];
            const std::array choices{entry, Neighbor{entry.key, entry.row + 1}, Neighbor{entry.key, 0},
                                     Neighbor{0, 0}, no_neighbor()};
            limits.push_back(choices[query % choices.size()]);
        }
        expect_exact(problem, {}, limits);
        expect_exact(problem, {.batch_rows = 11, .chunk_rows = 400, .runs = 2, .device_multiples = 2},
                     limits);
    }
}

TEST_P(FilterTest, HammingIsRarelyReranked) {
    constexpr int64_t rows = 20000;
    constexpr int64_t queries = 12;
    EXPECT_LE(expect_exact(random_bits(10, rows, queries, 32)).reranked_pairs,
              queries * rows / (GetParam().has_filter ? 40 : 1));
}

}  // namespace
}  // namespace knn::test
