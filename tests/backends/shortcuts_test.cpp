// Searches on which a guessed threshold, a self-join or the rule for equal rows could go wrong. The variants
// cuda_shortcuts and opencl_shortcuts take those paths at any size.

#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

Problem self_join_of(const Table& rows, Metric metric, int64_t k) {
    return {{metric, k, true}, rows, rows};
}

/// In clusters whose widths span a factor of a hundred, so that thresholds differ as much.
Table uneven_rows(int64_t rows, int64_t columns) {
    Random random(3);
    const Table centres = random_rows(ElementType::float32, 9, columns, 4);
    return {ElementType::float32, rows, columns, [&](int64_t row, int64_t column) {
                return centres.at(row % 9, column) + random.normal() * std::pow(0.56, row % 9);
            }};
}

TEST_P(FilterTest, TourOfSelfJoins) {
    expect_exact(self_join_of(uneven_rows(1400, 20), Metric::euclidean, 4));
    expect_exact(self_join_of(uneven_rows(700, 180), Metric::cosine, 2));
}

TEST_P(FilterTest, SelfJoinsOfferEachPairToBothRows) {
    for (const Metric metric : all_metrics) {
        const bool has_bits = metric == Metric::hamming;
        expect_exact(self_join_of(
            has_bits ? random_rows(ElementType::uint8, 1100, 9, 1) : uneven_rows(1100, 9), metric, 7));
    }
}

TEST_P(FilterTest, TourOfJoinsByInnerProduct) {
    for (const double offset : {0.0, 50.0}) {
        Random random(2);
        const Table rows(ElementType::float32, 900, 12, [&](int64_t row, int64_t) {
            return offset + random.normal() * (row % 100 == 0 ? 1e-9 : 1);
        });
        expect_exact(self_join_of(rows, Metric::inner_product, 4));
    }
}

// Large enough for several runs of seeds, in one slice and in two.
TEST_P(FilterTest, SelfJoinsGuessFromSeeds) {
    for (const int64_t columns : {8, 70})
        expect_exact(self_join_of(random_rows(ElementType::float32, 6500, columns, 1), Metric::euclidean, 5));
}

TEST_P(FilterTest, ADeviceTakesTheQueriesOfAJoinFromItsRows) {
    Problem problem = self_join_of(uneven_rows(1300, 12), Metric::euclidean, 3);
    const bool joins = GetParam().has_device && backend().footprint(problem.shape()).joins(1300);
    EXPECT_EQ(joins, GetParam().name.ends_with("shortcuts"));
    if (!joins) return;
    problem.question.exclude_self = false;
    configure(problem);
    std::vector<Neighbor> lists = stale_lists(1300, 3);
    ScanRequest request{.batch = problem.batch(), .lists = lists, .is_self_join = true};
    request.batch.rows.data = nullptr;
    TestRun run(problem, problem.rows(), 500);
    backend().scan(request, run);
    EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), 3));
}

TEST_P(FilterTest, SelfJoinsKeepToLimits) {
    const Problem problem = self_join_of(uneven_rows(1300, 12), Metric::euclidean, 9);
    const std::vector<Neighbor>& lists = expected_lists(problem, problem.rows());
    std::vector<Neighbor> limits(problem.queries.rows(), no_neighbor());
    for (size_t query = 0; query < limits.size(); query += 2) limits[query] = lists[query * 9 + query % 9];
    expect_exact(problem, {}, limits);
}

// Near twins have the same length, so one tile holds them all, and a sample that has it guesses far too low.
TEST_P(FilterTest, GuessesThatAreTooLowAreMended) {
    Random random(5);
    const Table originals = random_rows(ElementType::float32, 200, 8, 6);
    const Table rows(ElementType::float32, 2400, 8, [&](int64_t row, int64_t column) {
        return originals.at(row % 200, column) + 1e-5 * random.normal();
    });
    expect_exact(self_join_of(rows, Metric::euclidean, 14));
    expect_exact({{Metric::euclidean, 14}, rows, originals});
}

/// Three clusters that are a ten-thousandth as wide as they are far apart, among ordinary rows.
Table tight_clusters(int64_t rows, int64_t columns, uint64_t seed) {
    Random random(seed);
    const Table centres = random_rows(ElementType::float32, 3, columns, 4);
    return {ElementType::float32, rows, columns, [&](int64_t row, int64_t column) {
                return row % 4 == 3 ? random.normal() : centres.at(row % 4, column) + 1e-4 * random.normal();
            }};
}

TEST_P(FilterTest, TourOfLocalCentres) {
    expect_exact({{Metric::euclidean, 3}, tight_clusters(700, 140, 1), tight_clusters(9, 140, 2)});
}

TEST_P(FilterTest, LocalCentresSpareTheRerank) {
    const Table rows = tight_clusters(4000, 24, 1);
    const Table members(ElementType::float32, 900, 24,
                        [&](int64_t row, int64_t column) { return rows.at(row / 3 * 4 + row % 3, column); });
    const Totals totals =
        expect_exact({{Metric::euclidean, 6}, rows, members}, {.sample = rows.view().slice({0, 64})});
    if (GetParam().name == "cuda_auto") {
        EXPECT_LT(totals.reranked_pairs, 30 * members.rows());
    }
}

TEST_P(FilterTest, TightClustersAreSearchedInEveryWay) {
    const Table rows = tight_clusters(2600, 24, 1);
    const Table queries = tight_clusters(1100, 24, 2);
    for (const Metric metric : {Metric::euclidean, Metric::cosine}) {
        expect_exact(self_join_of(rows, metric, 6));
        // The last batch is too small for parties, and needs the rows as they were.
        expect_exact({{metric, 6}, rows, queries}, {.batch_rows = 1090, .runs = 2});
        expect_exact({{metric, 6}, rows, queries}, {.chunk_rows = 300, .device_multiples = 4});
    }
}

TEST_P(FilterTest, TourOfEqualRows) {
    Random random(7);
    // The last column makes some of them differ in their bytes alone, and some in a single bit of their key.
    const Table rows(ElementType::float64, 1500, 5, [&](int64_t row, int64_t column) {
        if (row % 8 != 3) return random.normal();
        return column < 4 ? 0.25 : row % 7 == 0 ? -0.0 : row % 11 == 0 ? 1e-160 : 0.0;
    });
    expect_exact(self_join_of(rows, Metric::euclidean, 5));
    expect_exact({{Metric::manhattan, 5}, rows, Table(ElementType::float64, 3, 5, [](int64_t, int64_t) {
                      return 0.24;
                  })});
}

TEST_P(FilterTest, WholeTilesOfEqualRowsYieldTheirFirst) {
    const Table rows(ElementType::uint8, 1300, 7,
                     [](int64_t row, int64_t column) { return row % 50 == 0 ? (row + column) % 251 : 9; });
    for (const int64_t k : {1, 20, 300})
        expect_exact(self_join_of(rows, Metric::euclidean, k), {.chunk_rows = 400});
}

}  // namespace
}  // namespace knn::test
