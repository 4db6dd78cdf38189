#include <gmock/gmock.h>

#include <numbers>

#include "core/distance.hpp"
#include "index/engine.hpp"
#include "tests/support/scenario.hpp"

namespace knn::test {
namespace {

TEST(Questions, LargeTablesAreSortedIntoBundlesAndBack) {
    for (const uint64_t seed : {0, 2, 4}) {
        const Scenario scenario(seed, seed == 4, 2200, 100);
        const Index index(scenario.train({0, scenario.rows()}), scenario.options(index_options()));
        scenario.check(index, {0, scenario.rows()}, {0, scenario.queries()});
    }
}

TEST(Questions, OneGroupIsSearchedAsIfItWereAlone) {
    const Table train = random_rows(ElementType::uint8, 40000, 20, 1);
    std::vector<int32_t> groups(train.rows());
    for (size_t row = 0; row < groups.size(); ++row) groups[row] = static_cast<int32_t>(row % 100);
    Rows grouped = rows_in(train);
    grouped.groups = groups.data();
    const Index index(grouped, index_options());
    const Neighbors found = index.search(self_join, 3, {.group = Grouping::same});
    for (const int64_t group : {0, 57, 99}) {
        const Table own(train.type(), 400, 20,
                        [&](int64_t row, int64_t column) { return train.at(100 * row + group, column); });
        const std::vector<Neighbor> lists =
            reference_search({Metric::euclidean, 3, true}, own.view(), own.view());
        for (int64_t i = 0; i < std::ssize(lists); ++i)
            ASSERT_EQ(found.neighbors[(i / 3 * 100 + group) * 3 + i % 3], 100 * lists[i].row + group);
    }
    const RowsView queries = train.view().slice({0, 10});
    EXPECT_TRUE(are_exact(index.search(rows_in(queries), 3), {Metric::euclidean, 3}, train.view(), queries));
}

TEST(Questions, EqualRowsAndDenseClustersAreNotMeasuredPairByPair) {
    constexpr int64_t rows = 60000;
    const auto pairs_measured = [&](const Table& train) {
        const Index index(rows_in(train), index_options());
        Statistics counting;
        Statistics uniting;
        EXPECT_EQ(index.count(self_join, {50}, {.statistics = &counting}),
                  std::vector<int64_t>(rows, rows - 1));
        EXPECT_EQ(index.components(50, 1, {.statistics = &uniting}), std::vector<int64_t>(rows, 0));
        return counting.reranked_pairs + uniting.reranked_pairs;
    };
    EXPECT_LE(
        pairs_measured(Table(ElementType::float32, rows, 40, [](int64_t, int64_t column) { return column; })),
        4 * rows);
    EXPECT_LE(pairs_measured(random_rows(ElementType::float32, rows, 3, 1)), 100 * rows);
}

TEST(Questions, ARadiusThatTakesInMuchGetsTreesWhateverWasAskedBefore) {
    constexpr int64_t rows = 3000;
    const Table train = random_rows(ElementType::float32, rows, 16, 1);
    for (const bool is_first : {true, false}) {
        const Index index(rows_in(train), index_options());
        Statistics statistics;
        for (int call = 0; call < (is_first ? 0 : 2); ++call) {
            (void)index.search(self_join, 1);
            EXPECT_EQ(index.count(self_join, {0}, {.statistics = &statistics}),
                      std::vector<int64_t>(rows, 0));
        }
        EXPECT_EQ(index.count(self_join, {100}, {.statistics = &statistics}),
                  std::vector<int64_t>(rows, rows - 1));
        EXPECT_TRUE(statistics.by_trees) << is_first;
    }
}

TEST(Questions, AWideRadiusLeavesLaterSearchesTheirMethod) {
    const Table train = random_rows(ElementType::float32, 3000, 16, 1);
    const Index index(rows_in(train), index_options());
    Statistics before;
    Statistics after;
    const Neighbors first = index.search(self_join, 1, {.statistics = &before});
    (void)index.count(self_join, {100});
    EXPECT_EQ(index.search(self_join, 1, {.statistics = &after}).neighbors, first.neighbors);
    EXPECT_EQ(after.by_trees, before.by_trees);
}

TEST(Questions, PagesMakeUpAWholeList) {
    const Table train = random_rows(ElementType::uint8, 3000, 2, 1);
    const IndexOptions options = index_options();
    Engine engine(open_site(site_options(options, {})), options);
    engine.add(rows_in(train));
    const Queries query = rows_in(train.view().slice({7, 8}));
    const SearchOptions plain;
    const Asking asking{query, plain, 7};
    std::vector<int64_t> paged;
    Page page{.entries = 100};
    for (Ragged some; !(some = engine.within(asking, 150, &page)).neighbors.empty();) {
        EXPECT_LE(some.neighbors.size(), 101);
        paged.insert(paged.end(), some.neighbors.begin(), some.neighbors.end());
    }
    EXPECT_GT(paged.size(), 500);
    EXPECT_THAT(paged, testing::Not(testing::Contains(7)));
    EXPECT_EQ(paged, engine.within(asking, 150).neighbors);
}

TEST(Questions, BadOnesAreRefused) {
    const Table train = random_rows(ElementType::float32, 50, 3, 1);
    const Index index(rows_in(train), index_options());
    using testing::HasSubstr;
    EXPECT_THAT(refusal([&] { (void)index.within(self_join, -1); }), HasSubstr("radius is -1"));
    EXPECT_THAT(refusal([&] { (void)index.search(self_join, 1, {.radius = NAN}); }),
                HasSubstr("radius is nan"));
    EXPECT_THAT(refusal([&] { (void)index.count(self_join, {2, 1}); }), HasSubstr("must ascend"));
    EXPECT_THAT(refusal([&] { (void)index.count(self_join, {}); }), HasSubstr("no radius"));
    EXPECT_THAT(refusal([&] { (void)index.components(1, 0); }), HasSubstr("min_size"));
    EXPECT_THAT(refusal([&] { (void)index.search(self_join, 1, {.group = Grouping::same}); }),
                HasSubstr("no groups"));
    EXPECT_THAT(refusal([&] { Index(rows_in(train), index_options(Metric::great_circle)); }),
                HasSubstr("two columns"));
    IndexOptions sky = index_options(Metric::great_circle);
    sky.skip_invalid = true;
    EXPECT_THAT(refusal([&] {
                    Index(rows_in(rows({{0, 0}, {10, 90.5}})), sky);
                }),
                HasSubstr("row 1 has the latitude 90.5"));
    EXPECT_THAT(refusal([&] {
                    Index(rows_in(rows({{1, 2, 3}, {0.1, 0.1, 0.1}})), index_options(Metric::correlation));
                }),
                HasSubstr("row 1 is constant"));
}

double sky_distance(double longitude, double latitude, double other_longitude, double other_latitude) {
    const std::array<double, 3> a = point_on_sphere(longitude, latitude);
    const std::array<double, 3> b = point_on_sphere(other_longitude, other_latitude);
    return distance_of_key(Metric::great_circle, reference_key(Metric::great_circle, a, b));
}

TEST(Sphere, IsRightToAThousandthOfAMicroarcsecondAtEveryDistance) {
    Random random(1);
    const long double radians = std::numbers::pi_v<long double> / 180;
    for (int trial = 0; trial < 20000; ++trial) {
        const double longitude = 720 * random.uniform() - 360;
        const double latitude = 178 * random.uniform() - 89;
        // Near the point itself, near its antipode, or anywhere.
        const double spread = std::pow(10.0, -9 * random.uniform());
        const double other_longitude =
            longitude +
            (trial % 3 == 2 ? 360 * random.uniform() : 180 * (trial % 3) + spread * random.uniform());
        const double other_latitude =
            trial % 3 == 2 ? 180 * random.uniform() - 90
                           : (trial % 3 == 0 ? latitude : -latitude) + spread * random.uniform();
        const long double across = (static_cast<long double>(other_longitude) - longitude) * radians;
        const long double one = latitude * radians;
        const long double two = other_latitude * radians;
        const long double sine =
            std::hypot(std::cos(two) * std::sin(across),
                       std::cos(one) * std::sin(two) - std::sin(one) * std::cos(two) * std::cos(across));
        const long double cosine =
            std::sin(one) * std::sin(two) + std::cos(one) * std::cos(two) * std::cos(across);
        ASSERT_NEAR(sky_distance(longitude, latitude, other_longitude, other_latitude),
                    static_cast<double>(std::atan2(sine, cosine) / radians), 1e-9 / 3600);
    }
    EXPECT_EQ(sky_distance(10, 20, 190, -20), 180);
    EXPECT_EQ(sky_distance(0, 90, 123, 90), 0);
    EXPECT_EQ(sky_distance(-170, 5, 190, 5), 0);
}

TEST(Sphere, ADistanceNeverFallsAsItsKeyRises) {
    Random random(1);
    for (int trial = 0; trial < 2000; ++trial) {
        double key = trial == 0 ? right_angle_key - 0x1p-48 : std::pow(10.0, 6 * random.uniform() - 4);
        for (int step = 0; step < 50; ++step) {
            const double before = angle_of_key(std::exchange(key, std::nextafter(key, INFINITY)));
            ASSERT_LE(before, angle_of_key(key));
        }
    }
}

}  // namespace
}  // namespace knn::test
