// Radii, counts, components and groups on each back end, through an index.

#include "index/engine.hpp"
#include "tests/backends/harness.hpp"
#include "tests/support/probes.hpp"
#include "tests/support/scenario.hpp"

namespace knn::test {
namespace {

Index index_on(Backend& backend, Method method, Budget budget, const Rows& train,
               const IndexOptions& options) {
    auto probe = std::make_unique<ProbeBackend>(backend);
    probe->method = method;
    return {[&] { return std::make_unique<Engine>(Site{std::move(probe), budget}, options); }, train};
}

TEST_P(BackendTest, TourOfEveryQuestion) {
    const Method method = GetParam().method;
    for (uint64_t seed = 0; seed < 8; ++seed) {
        // Each variant has other seeds, and all of the metrics.
        const Scenario scenario(seed + 8 * GetParam().name.size(), method == Method::tree, 330, 40);
        Index index = index_on(backend(), method, {2, gibibyte, gibibyte}, scenario.train({0, 280}),
                               scenario.options({}));
        index.add(scenario.train({280, scenario.rows()}));
        scenario.check(index, {0, scenario.rows()}, {0, scenario.queries()});
    }
}

// Under CUDA each cluster is filtered about a centre of its own.
TEST_P(FilterTest, TightClustersAnswerRadiiAndGroups) {
    constexpr int64_t rows = 1200;
    constexpr int64_t k = 60;
    constexpr double radius = 4e-4;
    Random random(1);
    const Table centres = random_rows(ElementType::float32, 3, 20, 2);
    const Table train(ElementType::float32, rows, 20, [&](int64_t row, int64_t column) {
        return centres.at(row / 400, column) + 1e-4 * random.normal();
    });
    std::vector<int32_t> groups(rows);
    for (int64_t row = 0; row < rows; ++row) groups[row] = static_cast<int32_t>(row % 7);
    const std::vector<Neighbor> lists =
        reference_search({Metric::euclidean, k, true}, train.view(), train.view());
    std::vector<int64_t> within;
    std::vector<int64_t> others;
    for (int64_t query = 0; query < rows; ++query) {
        ASSERT_GT(std::sqrt(lists[query * k + k - 1].key), radius);
        for (const Neighbor& entry : std::span(lists).subspan(query * k, k)) {
            if (std::sqrt(entry.key) <= radius) within.push_back(entry.row);
            if (groups[entry.row] != groups[query] && std::ssize(others) < 3 * (query + 1))
                others.push_back(entry.row);
        }
    }
    ASSERT_GT(within.size(), rows);

    Rows grouped = rows_in(train);
    grouped.groups = groups.data();
    const Index index = index_on(backend(), Method::filter, {2, gibibyte, gibibyte}, grouped, {});
    EXPECT_EQ(index.within(knn::self_join, radius).neighbors, within);
    EXPECT_TRUE(
        std::ranges::equal(index.search(knn::self_join, 3, {.group = Grouping::other}).neighbors, others));
}

TEST_P(BackendTest, LongListsSurviveSmallBudgets) {
    const Method method = GetParam().method;
    const int64_t columns = method == Method::tree ? 3 : 24;
    const Table train = random_rows(ElementType::float32, 12000, columns, 1);
    const Table queries = random_rows(ElementType::float32, 9, columns, 2);
    const Question question{Metric::euclidean, 3000};
    const std::vector<Neighbor> lists = reference_search(question, train.view(), queries.view());
    double radius = INFINITY;
    for (int64_t query = 1; query <= queries.rows(); ++query)
        radius = std::min(radius, std::sqrt(lists[query * question.k - 2].key));
    std::vector<int64_t> expected;
    for (const Neighbor& entry : lists) {
        if (std::sqrt(entry.key) <= radius) expected.push_back(entry.row);
    }

    // Room for a third of the rows, if they count at all.
    const Footprint needs =
        backend().footprint({{.k = 16}, columns, train.type(), train.type(), method, Aim::pairs});
    const Budget budget{2,
                        needs.host_fixed_bytes * 2 + 8000 * std::max<int64_t>(needs.host_bytes_per_row, 100),
                        needs.device_fixed_bytes + 8000 * needs.device_bytes_per_row};
    const Index index = index_on(backend(), method, budget, rows_in(train), {.memory = 1, .copy = false});
    const Ragged found = index.within(rows_in(queries), radius);
    EXPECT_EQ(found.neighbors, expected);
    std::vector<int64_t> lengths;
    for (int64_t query = 0; query < queries.rows(); ++query)
        lengths.push_back(found.offsets[query + 1] - found.offsets[query]);
    EXPECT_EQ(index.count(rows_in(queries), {radius}), lengths);
}

}  // namespace
}  // namespace knn::test
