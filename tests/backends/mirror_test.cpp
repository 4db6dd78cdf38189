// Attacks on two savings: passing over the later copies of a row, and scoring a self-join's pairs once.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <thread>
#include <utility>

#include "backends/cpu/cpu_backend.hpp"
#include "core/merge.hpp"
#include "scan/copies.hpp"
#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

Problem joined(Metric metric, int64_t k, const Table& rows) {
    return {{metric, k, true}, rows, rows, 1000, 1000};
}

/// Two rows in three are `variant(row, column, value)` of one of two originals, and the others are distinct.
Table with_variants(int64_t rows, const std::function<double(int64_t, int64_t, double)>& variant) {
    const Table plain = random_rows(ElementType::float64, rows, 18, 5);
    return {ElementType::float64, rows, 18, [&](int64_t row, int64_t column) {
                return row % 3 == 1 ? plain.at(row, column) : variant(row, column, plain.at(row % 2, column));
            }};
}

Table with_copies(int64_t rows) {
    return with_variants(rows, [](int64_t, int64_t, double value) { return value; });
}

TEST_P(FilterTest, OnlyRowsWithTheSameBytesAreCopies) {
    const std::array tables{
        with_copies(300),
        // Late rows that differ in their last bit are each other's nearest.
        with_variants(300,
                      [](int64_t row, int64_t column, double value) {
                          return row > 250 && column == 17 ? std::nextafter(value, 9) : value;
                      }),
        with_variants(300, [](int64_t row, int64_t column,
                              double value) { return column > 0 ? value : std::copysign(0.0, row % 5 - 2); }),
        with_variants(300, [](int64_t row, int64_t, double value) {
            return value * static_cast<double>(1 + row % 5);
        })};
    for (const Table& rows : tables) {
        for (const Metric metric : {Metric::euclidean, Metric::cosine, Metric::inner_product}) {
            expect_exact(joined(metric, 4, rows));
            expect_exact({{metric, 4}, rows, rows.slice({270, 300})}, {.chunk_rows = 130});
        }
    }
}

TEST_P(FilterTest, CopiesReturnForALargerK) {
    Problem problem = joined(Metric::euclidean, 1, with_copies(200));
    configure(problem);
    for (const int64_t k : {1, 65, 66, 67, 2}) {
        problem.question.k = k;
        backend().ask(problem.shape(), 200);
        std::vector<Neighbor> lists = stale_lists(200, k);
        TestRun run(problem, problem.rows(), 200);
        backend().scan({problem.batch(), {}, lists}, run);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), k));
    }
}

TEST_P(FilterTest, ALateCopyMayBeTheOnlyOneInItsGroup) {
    constexpr int64_t rows = 240;
    constexpr int64_t k = 3;
    Problem problem = joined(Metric::euclidean, k, with_copies(rows));
    problem.first_row = problem.first_query = 0;
    std::vector<int32_t> groups(rows);
    for (int64_t row = 0; row < rows; ++row) groups[row] = row < 200 ? 0 : static_cast<int32_t>(row % 7);
    const std::vector<Neighbor>& all =
        expected_lists(joined(Metric::euclidean, rows, problem.train), {1000, 1000 + rows});
    for (const Grouping grouping : {Grouping::same, Grouping::other}) {
        std::vector<Neighbor> expected;
        for (int64_t query = 0; query < rows; ++query) {
            for (const Neighbor& entry : std::span(all).subspan(query * rows, rows - 1)) {
                if ((groups[query] == groups[entry.row - 1000]) == (grouping == Grouping::same))
                    expected.push_back({entry.key, entry.row - 1000});
            }
            expected.resize((query + 1) * k, no_neighbor());
        }
        problem.question.grouping = grouping;
        configure(problem);
        std::vector<Neighbor> lists = stale_lists(rows, k);
        TestRun run(problem, problem.rows(), rows);
        ScanRequest request{problem.batch(), {}, lists};
        request.query_groups = request.row_groups = groups.data();
        backend().scan(request, run);
        EXPECT_TRUE(same_lists(lists, expected, k));
    }
}

TEST_P(FilterTest, BothListsOfAPairSurviveHardRows) {
    // A GPU joins nothing less than two tiles.
    const int64_t count = GetParam().name.ends_with("shortcuts") ? 530 : 200;
    int64_t turn = 0;
    for (const std::string_view kind : hard_kinds()) {
        SCOPED_TRACE(kind);
        const Table rows = hard_rows(kind, count, 0, 17).train;
        expect_exact(joined(Metric::inner_product, 3, rows));
        expect_exact(joined(numeric_metrics.at(turn++ % numeric_metrics.size()), 3, rows));
    }
    expect_exact(joined(Metric::hamming, 5, random_rows(ElementType::uint8, count + 100, 2, 1)));
    // More ties than there is room for, and none of them copies.
    expect_exact(joined(Metric::euclidean, 2,
                        {ElementType::float32, 330, 330,
                         [](int64_t row, int64_t column) { return row == column ? 1.0 : 0.0; }}));
}

TEST_P(FilterTest, BatchesAndRunsOverlapInAnyWay) {
    const Problem problem = joined(Metric::euclidean, 4, with_copies(601));
    for (const Feed& feed : {Feed{.batch_rows = 251, .chunk_rows = 97}, Feed{.runs = 3},
                             Feed{.batch_rows = 331, .chunk_rows = 211, .runs = 2, .device_multiples = 2}})
        expect_exact(problem, feed);
}

TEST_P(FilterTest, EachSideOfAPairKeepsItsOwnLimit) {
    const int64_t k = 6;
    for (const Table& rows : {with_copies(300), hard_rows("lattice", 300, 0, 8).train}) {
        const Problem problem = joined(Metric::euclidean, k, rows);
        const std::vector<Neighbor>& lists = expected_lists(problem, problem.rows());
        std::vector<Neighbor> limits(300, no_neighbor());
        for (int64_t query = 0; query < 300; query += 1 + query % 2)
            limits[query] = lists[query * k + query % k];
        for (int64_t query = 0; query < 300; query += 5) limits[query] = no_neighbor();
        expect_exact(problem, {}, limits);
    }
}

TEST_P(FilterTest, ASelfJoinThatEndsEarlyCoversItsFrontForEveryQuery) {
    constexpr int64_t rows = 700;
    constexpr int64_t k = 5;
    const Problem problem = joined(Metric::euclidean, k, with_copies(rows));
    for (const Urge urge : {Urge::end_soon, Urge::end_now}) {
        configure(problem, {.chunk_rows = 150});
        std::vector<Neighbor> lists = stale_lists(rows, k);
        int64_t pairs = 0;
        const auto progress = [&](int64_t more) {
            return (pairs += more) < rows * rows / 2 ? Urge::go_on : urge;
        };
        TestRun run(problem, problem.rows(), 150);
        const RowRange finished = backend().scan({problem.batch(), {}, lists, progress, 0}, run).finished;
        drop_rows_from(finished.end, lists, k);
        EXPECT_EQ(pairs, rows * finished.size());

        std::vector<Neighbor> later = stale_lists(rows, k);
        TestRun rest(problem, {finished.end, problem.rows().end}, 150);
        backend().scan({problem.batch(),
                        {},
                        later,
                        [&](int64_t more) {
                            pairs += more;
                            return Urge::go_on;
                        }},
                       rest);
        EXPECT_EQ(pairs, rows * rows);
        merge_lists_into(lists, later, k);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), k));
    }
}

TEST(CpuBackend, CopiesAreCountedAndNeverOvercounted) {
    const Table rows = with_copies(3000);
    Copies copies;
    copies.count(rows.view(), 2);
    std::array<int64_t, 2> earlier{};
    for (int64_t row = 0; row < rows.rows(); ++row) {
        const int64_t count = row % 3 == 1 && row != 1 ? 0 : earlier.at(row % 2)++;
        ASSERT_FALSE(copies.is_surplus(row, count)) << row;
        ASSERT_TRUE(copies.is_surplus(row, count - 1)) << row;
    }
}

TEST_P(FilterTest, CopiesAreNotReranked) {
    const Problem problem = joined(Metric::euclidean, 2, with_copies(2000));
    const Totals totals = expect_exact(problem);
    if (GetParam().has_filter && !GetParam().name.starts_with("opencl_float32")) {
        EXPECT_LT(totals.reranked_pairs, 2000 * 10);
    }
}

TEST(CpuBackend, ASelfJoinRepeatsASlowStepForTheEarlierQueriesToo) {
    constexpr int64_t rows = 4000;
    const Problem problem = joined(Metric::euclidean, 2, random_rows(ElementType::float32, rows, 8, 1));
    const std::unique_ptr<Backend> backend = make_cpu_backend(1, {.joins_eagerly = true});
    backend->configure(problem.shape(), {rows, rows / 2}, problem.train.view());
    int64_t pairs = 0;
    bool has_stalled = false;
    bool has_taken_back = false;
    const auto progress = [&](int64_t more) {
        has_taken_back |= more < 0;
        // The first half of the rows is in three quarters of the pairs.
        if ((pairs += more) > rows * rows * 3 / 4 && !std::exchange(has_stalled, true))
            std::this_thread::sleep_for(std::chrono::milliseconds(2100));
        return Urge::go_on;
    };
    std::vector<Neighbor> lists = stale_lists(rows, 2);
    TestRun run(problem, problem.rows(), rows / 2);
    EXPECT_EQ(backend->scan({problem.batch(), {}, lists, progress}, run).finished, problem.rows());
    EXPECT_TRUE(has_taken_back);
    EXPECT_EQ(pairs, rows * rows);
    EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), 2));
}

}  // namespace
}  // namespace knn::test
