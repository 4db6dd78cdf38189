// Every shape and kind of data gives the reference's bits.

#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

/// The Euclidean metrics share their keys, so long loops leave one out.
constexpr std::array distinct_metrics{Metric::euclidean, Metric::cosine, Metric::inner_product,
                                      Metric::manhattan, Metric::chebyshev};

/// Spreads the metrics over a loop's cases.
Metric metric_in_turn(int64_t turn) {
    return distinct_metrics[turn % distinct_metrics.size()];
}

TEST_P(BackendTest, EveryMetric) {
    for (const Metric metric : numeric_metrics) expect_exact(random_problem({metric, 10}, 2000, 130, 24));
}

TEST_P(BackendTest, EveryType) {
    for (const ElementType type : all_element_types) {
        for (const Metric metric : distinct_metrics)
            expect_exact(random_problem({metric, 5}, 600, 9, 35, type));
    }
}

TEST_P(BackendTest, SidesOfDifferentTypes) {
    int64_t turn = 0;
    for (const ElementType train_type : all_element_types) {
        for (const ElementType query_type : all_element_types) {
            expect_exact({{metric_in_turn(turn++), 3},
                          random_rows(train_type, 300, 19, 1),
                          random_rows(query_type, 7, 19, 2)});
        }
    }
}

TEST_P(FilterTest, FullRangeBytes) {
    for (const ElementType type : {ElementType::uint8, ElementType::int8}) {
        for (const Metric metric : {Metric::euclidean, Metric::cosine, Metric::inner_product}) {
            expect_exact(random_problem({metric, 10}, 1500, 20, 128, type));
        }
    }
}

TEST_P(BackendTest, Widths) {
    for (const int64_t columns :
         {1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 32, 33, 63, 64, 65, 96, 127, 128, 129, 192, 256, 257, 300, 768}) {
        for (const Metric metric : distinct_metrics)
            expect_exact(random_problem({metric, 4}, 300, 7, columns));
    }
}

TEST_P(FilterTest, SeveralTilesOfWideRows) {
    expect_exact(random_problem({Metric::euclidean, 10}, 800, 260, 129));
    expect_exact(random_problem({Metric::cosine, 10}, 600, 200, 300));
}

TEST_P(BackendTest, ThousandsOfColumns) {
    Problem problem = random_problem({.k = 3}, 70, 5, 5000);
    for (const Metric metric : distinct_metrics) {
        problem.question.metric = metric;
        expect_exact(problem);
    }
}

TEST_P(FilterTest, WidthsThatOverflowIntegerSums) {
    // Equal magnitudes make every product as large as it can be.
    for (const int64_t columns : {32768, 140001}) {
        const TrainAndQueries data = hard_rows("equal magnitudes", 7, 1, columns);
        for (const Metric metric : {Metric::euclidean, Metric::inner_product}) {
            expect_exact({{metric, 2}, data.train, data.train.slice({3, 5})},
                         {.sample = RowsView{.columns = columns, .type = ElementType::int8}});
        }
    }
}

TEST_P(BackendTest, MoreThan65536Columns) {
    Problem problem = random_problem({.k = 2}, 9, 2, 65537);
    for (const Metric metric : distinct_metrics) {
        problem.question.metric = metric;
        expect_exact(problem, {.chunk_rows = 4});
    }
}

TEST_P(FilterTest, TheWidestRows) {
    expect_exact(
        random_problem({Metric::euclidean, 1}, 2, 1, max_columns, ElementType::uint8),
        {.device_multiples = 2, .sample = RowsView{.columns = max_columns, .type = ElementType::uint8}});
}

TEST_P(BackendTest, CountsAroundTileEdges) {
    int64_t turn = 0;
    for (const int64_t count :
         {1, 2, 63, 64, 65, 127, 128, 129, 191, 192, 193, 255, 256, 257, 383, 384, 385}) {
        for (const Metric metric : {Metric::euclidean, metric_in_turn(1 + turn++ % 4)}) {
            expect_exact(random_problem({metric, 3}, count, 13, 20));
            expect_exact(random_problem({metric, 3}, 70, count, 20));
        }
    }
}

TEST_P(BackendTest, ManyRows) {
    const Problem problem = random_problem({Metric::euclidean, 10}, 30011, 70, 32);
    expect_exact(problem);
    expect_exact(problem, {.chunk_rows = 4099, .device_multiples = 17});
}

TEST_P(FilterTest, ManyRowsForOneQuery) {
    expect_exact(random_problem({Metric::cosine, 100}, 40000, 1, 130, ElementType::int8));
}

TEST_P(BackendTest, ManyQueries) {
    expect_exact(random_problem({Metric::euclidean, 7}, 700, 2100, 12));
}

TEST_P(BackendTest, AnyK) {
    int64_t turn = 0;
    for (const int64_t k : {1, 2, 10, 32, 33, 100, 256, 513, 1000, 5000}) {
        for (const Metric metric : {Metric::euclidean, metric_in_turn(1 + turn++ % 4)}) {
            expect_exact(random_problem({metric, k}, 2000 + 2 * k, 7, 16), {.chunk_rows = 5000});
        }
    }
}

TEST_P(BackendTest, KEqualToTheRows) {
    for (const int64_t rows : {1, 300, 9001})
        expect_exact(random_problem({Metric::euclidean, rows}, rows, 3, 8));
}

TEST_P(BackendTest, KAboveTheRowsOfARunIsPadded) {
    for (const Metric metric : distinct_metrics) {
        expect_exact(random_problem({metric, 100}, 150, 9, 8), {.runs = 3});
    }
    expect_exact(random_problem({Metric::euclidean, 3000}, 1100, 3, 8), {.device_multiples = 2});
}

TEST_P(BackendTest, HardData) {
    for (const std::string_view kind : hard_kinds()) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 2500, 7, 18);
        for (const Metric metric : distinct_metrics) expect_exact({{metric, 20}, data.train, data.queries});
    }
}

TEST_P(BackendTest, HardDataInFewColumnsStreamed) {
    int64_t turn = 0;
    for (const std::string_view kind : hard_kinds()) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 2000, 5, 3);
        for (const Metric metric : {Metric::euclidean, metric_in_turn(1 + turn++ % 4)}) {
            expect_exact({{metric, 5}, data.train, data.queries}, {.chunk_rows = 701, .device_multiples = 4});
        }
    }
}

TEST_P(FilterTest, HardDataInWideRows) {
    for (const std::string_view kind : {"outliers", "heavy tails", "extreme bytes", "equal magnitudes"}) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 700, 7, 270);
        for (const Metric metric : {Metric::euclidean, Metric::inner_product}) {
            expect_exact({{metric, 5}, data.train, data.queries});
        }
    }
}

TEST_P(BackendTest, ManyListsOverflowAtOnce) {
    for (const std::string_view kind : {"tight far clusters", "many duplicates", "far to near", "outliers"}) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 3000, 200, 17);
        expect_exact({{Metric::euclidean, 10}, data.train, data.queries});
    }
}

TEST_P(BackendTest, TiesAtLargeK) {
    for (const std::string_view kind : {"all equal", "lattice", "far to near"}) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 20000, 3, 8);
        expect_exact({{Metric::euclidean, 1000}, data.train, data.queries});
    }
}

TEST_P(FilterTest, EasyDataIsRarelyReranked) {
    constexpr int64_t rows = 20000;
    constexpr int64_t queries = 12;
    constexpr int64_t k = 10;
    const auto expect_few = [&](const Problem& problem) {
        const int64_t reranked = expect_exact(problem).reranked_pairs;
        EXPECT_GE(reranked, queries * k);
        EXPECT_LE(reranked, queries * rows / (GetParam().has_filter ? 40 : 1))
            << metric_name(problem.question.metric);
    };
    for (const Metric metric : distinct_metrics) expect_few(random_problem({metric, k}, rows, queries, 32));
    for (const std::string_view kind : {"1e30", "1e-30", "beyond float32 precision"}) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, rows, queries, 16);
        expect_few({{Metric::euclidean, k}, data.train, data.queries});
    }
}

}  // namespace
}  // namespace knn::test
