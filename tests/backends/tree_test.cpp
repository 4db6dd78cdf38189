// Pruning and periodic boxes: the bits of the filter and of the reference, from few of the pairs.

#include <algorithm>
#include <cmath>

#include "backends/cpu/cpu_backend.hpp"
#include "kernels/tree/measure.hpp"
#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

constexpr std::array layouts{"uniform", "duplicates", "line", "grid", "earth-centred", "nested clusters"};

/// Points that lie in few dimensions, where ties with a box's bound are common.
Table points(std::string_view layout, ElementType type, int64_t rows, int64_t columns, uint64_t seed) {
    Random random(seed);
    double along = 0;
    int64_t pick = 0;
    return {type, rows, columns, [&](int64_t, int64_t column) {
                if (column == 0) along = random.uniform();
                if (column == 0) pick = random.below(23);
                if (layout == "duplicates") return 0.1 + Random(pick * 99 + column).uniform();
                if (layout == "line")
                    return 1 + std::floor(along * 300) * 0.1 * static_cast<double>(column + 1);
                if (layout == "grid") return 1 + 0.1 * static_cast<double>(random.below(9));
                if (layout == "earth-centred")
                    return 6.371e6 / static_cast<double>(column + 1) + 5 * random.normal();
                if (layout == "nested clusters")
                    return 1 + std::ldexp(1 + random.uniform(), -2 * static_cast<int>(pick));
                return random.uniform();
            }};
}

/// What the CPU's filter finds, with no pruning.
std::vector<Neighbor> unpruned_lists(const Problem& problem) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(1);
    backend->configure(problem.shape(), {problem.queries.rows(), problem.train.rows()}, problem.train.view());
    TestRun run(problem, problem.rows(), problem.train.rows());
    std::vector<Neighbor> lists = stale_lists(problem.queries.rows(), problem.question.k);
    EXPECT_EQ(backend->scan({problem.batch(), {}, lists}, run).pruned_pairs, 0);
    return lists;
}

TEST_P(TreeTest, PruningOnAndOffGiveTheSameBits) {
    Random random(7);
    for (int i = 0; i < 72; ++i) {
        const std::string_view layout = layouts.at(i % layouts.size());
        SCOPED_TRACE(testing::Message() << layout << ", case " << i);
        const ElementType type = random.below(2) == 0 ? ElementType::float32 : ElementType::float64;
        const int64_t columns = 1 + random.below(i % 5 == 0 ? 16 : 4);
        const Metric metric = numeric_metrics.at(i / layouts.size() % numeric_metrics.size());
        const Table train = points(layout, type, 100 + random.below(2000), columns, i);
        const bool is_self_join = random.below(2) == 0;
        const Problem problem{
            {metric, 1 + random.below(40), is_self_join},
            train,
            is_self_join ? train.slice({0, 50}) : points(layout, type, 50, columns, i + 1000)};
        // expect_exact() compares the tree with the same reference.
        EXPECT_TRUE(
            same_lists(unpruned_lists(problem), expected_lists(problem, problem.rows()), problem.question.k));
        expect_exact(problem, {.batch_rows = 20 + random.below(40),
                               .chunk_rows = 1 + random.below(900),
                               .device_multiples = i % 4 == 0 ? 3 : 0});
    }
}

TEST_P(TreeTest, MostPairsArePrunedEvenAmongTies) {
    for (const std::string_view layout : layouts) {
        const Table train = points(layout, ElementType::float32, 30000, 3, 1);
        const Totals totals = expect_exact({{.k = 10, .exclude_self = true}, train, train.slice({0, 20})});
        EXPECT_EQ(totals.pruned_pairs + totals.reranked_pairs, 30000 * 20) << layout;
        EXPECT_LT(totals.reranked_pairs, 30000 * 20 / 20) << layout;
    }
}

TEST_P(TreeTest, EdgesOfLeavesAndLevels) {
    for (const int64_t edge : {16, 32, 64, 256, 512, 1024, 2048, 32768}) {
        for (const int64_t rows : {edge - 1, edge, edge + 1}) {
            const Table train = points("uniform", ElementType::float32, rows, 2, 1);
            expect_exact({{.k = 2, .exclude_self = true},
                          train,
                          train.slice({0, std::min<int64_t>(rows, edge > 2048 ? 20 : 300)})},
                         {.runs = 1 + rows % 2});
        }
    }
}

TEST_P(TreeTest, EdgesOfAWarpsList) {
    for (const int64_t k : {31, 32, 33, 63, 64, 65, 1023, 1024, 1025, 1057}) {
        for (const std::string_view layout : {"uniform", "grid"}) {
            SCOPED_TRACE(testing::Message() << layout << ", k = " << k);
            const Table train = points(layout, ElementType::float32, 5000, 3, k);
            expect_exact({{.k = k, .exclude_self = true}, train, train.slice({0, 3})},
                         {.device_multiples = k % 2 == 0 ? 0 : 2});
        }
    }
}

// A device takes them in many launches, and delivers some lists while others are unfinished.
TEST_P(TreeTest, ManyQueriesOfUnequalCost) {
    Random random(5);
    const Table train(ElementType::float32, 2500, 2, [&](int64_t row, int64_t column) {
        return column == 0 ? std::cos(static_cast<double>(row)) : std::sin(static_cast<double>(row));
    });
    // From the circle's centre, no leaf can be skipped.
    const Table queries(ElementType::float32, 9000, 2, [&](int64_t row, int64_t) {
        return row % 1300 < 300 ? 1e-6 * random.normal() : random.normal();
    });
    for (const int64_t multiples : {0, 2})
        expect_exact({{.k = 2}, train, queries}, {.device_multiples = multiples});
}

TEST_P(TreeTest, PeriodicBoxes) {
    Random random(11);
    constexpr std::array periods{0.0, 1.0, 0.1, 0.9, 3.0, 1e-3, 1e7};
    for (int i = 0; i < 36; ++i) {
        const std::string_view layout = layouts.at(i % layouts.size());
        SCOPED_TRACE(testing::Message() << layout << ", case " << i);
        const int64_t columns = 1 + random.below(i % 5 == 0 ? 40 : 4);
        Question question{i % 2 == 0 ? Metric::euclidean : Metric::sqeuclidean, 1 + random.below(30)};
        while (std::ssize(question.box) < columns)
            question.box.push_back(periods.at(random.below(periods.size())));
        // Points lie on both sides of zero, on the edges, and some periods away.
        const auto scattered = [&](int64_t rows, uint64_t seed) {
            const Table inside = points(layout, ElementType::float64, rows, columns, seed);
            return Table(ElementType::float64, rows, columns, [&](int64_t row, int64_t column) {
                const double shift = question.box[column] * static_cast<double>(random.below(5) - 3);
                return row % 50 == 0 ? shift : inside.at(row, column) + shift;
            });
        };
        const Table train = scattered(100 + random.below(1200), i);
        expect_exact({question, train, scattered(30, i + 1000)},
                     {.chunk_rows = 333, .device_multiples = i % 4 == 0 ? 3 : 0});
    }
}

TEST_P(TreeTest, NeighboursAcrossThePeriodicEdgeAreFoundByPruning) {
    const Table train = points("uniform", ElementType::float32, 30000, 3, 1);
    const Table corners(ElementType::float32, {{0, 0, 0}, {1, 0, -1e-9}, {0.999, 0.5, 7}});
    const Question question{.k = 16, .box = {1, 1, 1}};
    EXPECT_LT(expect_exact({question, train, corners}).reranked_pairs, 3 * 30000 / 20);
}

TEST(TreeBound, NeverExceedsAPeriodicDifferenceWithinTheInterval) {
    Random random(3);
    for (int i = 0; i < 200000; ++i) {
        const double period =
            i % 2 == 0 ? 0.3 : std::ldexp(random.uniform(), static_cast<int>(random.below(80)) - 40);
        const auto any = [&] {
            const double share =
                random.below(3) == 0 ? static_cast<double>(random.below(9)) / 4 : 2 * random.uniform();
            return wrapped(std::nextafter((share - 1) * period, random.normal()), period);
        };
        std::array values{any(), any(), any()};
        std::ranges::sort(values);
        const double query = any();
        for (const double value : values)
            ASSERT_LE(tree::nearest_gap(query, values[0], values[2], period),
                      nearest_image(query - value, period));
    }
}

TEST(TreeForecast, FollowsTheDimensionsThatTheRowsFill) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(1);
    const auto favours_trees = [&](std::string_view layout, int64_t columns) {
        const Table rows = points(layout, ElementType::float32, 8192, columns, 1);
        const Forecast forecast =
            backend->forecast({{.k = 10}, columns}, rows.view(), rows.view().slice({0, 64}));
        return forecast.tree &&
               forecast.tree->seconds(1e5, 1e5) < forecast.filter.value_or(Cost{}).seconds(1e5, 1e5);
    };
    EXPECT_TRUE(favours_trees("uniform", 3));
    EXPECT_FALSE(favours_trees("uniform", 16));
    EXPECT_TRUE(favours_trees("line", 16));
    EXPECT_FALSE(favours_trees("line", 17));
}

TEST(TreeForecast, ChargesTheFilterForWhatARadiusTakesIn) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(1);
    const Table rows = points("uniform", ElementType::float32, 8192, 16, 1);
    const auto seconds = [&](std::optional<double> key) {
        const Shape shape{.question = {.k = 2}, .columns = 16, .aim = Aim::counts, .collected_key = key};
        const Forecast forecast = backend->forecast(shape, rows.view(), rows.view().slice({0, 64}));
        return std::pair(forecast.filter.value_or(Cost{}).seconds(1e5, 1e5),
                         forecast.tree.value_or(Cost{}).seconds(1e5, 1e5));
    };
    const auto [filter, tree] = seconds(std::nullopt);
    EXPECT_LT(filter, tree);
    EXPECT_EQ(seconds(0), std::pair(filter, tree));
    EXPECT_GT(seconds(1e6).first, tree);
    EXPECT_EQ(seconds(1e6).second, tree);
}

TEST(TreeForecast, DependsLessOnChanceInALongSearch) {
    const std::unique_ptr<Backend> backend = make_cpu_backend(1);
    const Shape shape{{.k = 10}, 10};
    // The highest forecast of one search over the lowest, from the samples that so many queries would get.
    const auto spread = [&](int64_t queries) {
        const SampleRows wanted = forecast_sample(shape.question, shape.columns, 2'000'000, queries);
        const Table rows = points("uniform", ElementType::float32, wanted.train, shape.columns, 1);
        std::vector<double> seconds;
        for (int seed = 2; seed < 14; ++seed) {
            const Table sample = points("uniform", ElementType::float32, wanted.queries, shape.columns, seed);
            const Forecast forecast = backend->forecast(shape, rows.view(), sample.view());
            seconds.push_back(forecast.tree.value_or(Cost{}).seconds(2e6, 1e7));
        }
        return std::log(std::ranges::max(seconds) / std::ranges::min(seconds));
    };
    EXPECT_LT(spread(10'000'000), 0.75 * spread(10'000));
}

}  // namespace
}  // namespace knn::test
