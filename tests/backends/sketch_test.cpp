// Attacks on filtering along a few axes only.

#include "backends/cpu/sketch.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/cpu_backend.hpp"
#include "core/reference.hpp"
#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

constexpr int64_t sketched_columns = 100;

/// Combinations of `rank` fixed rows, plus noise. The rows of one `family` share those.
Table low_rank_rows(int64_t rows, int64_t rank, double noise, uint64_t family, uint64_t seed) {
    const Table axes = random_rows(ElementType::float64, rank, sketched_columns, family);
    const Table weights = random_rows(ElementType::float64, rows, rank, seed);
    Random random(seed);
    return {ElementType::float64, rows, sketched_columns, [&](int64_t row, int64_t column) {
                double value = noise * random.normal();
                for (int64_t i = 0; i < rank; ++i) value += weights.at(row, i) * axes.at(i, column);
                return value;
            }};
}

TEST_P(FilterTest, RowsThatFewAxesDescribe) {
    for (const Metric metric : {Metric::euclidean, Metric::cosine}) {
        for (const int64_t rank : {1, 3}) {
            const Table rows = low_rank_rows(300, rank, 0, 1, 2);
            expect_exact({{metric, 4, true}, rows, rows});
            // The first batch is unlike the rows, and the second is unlike the first.
            const Table strangers = low_rank_rows(20, rank, 0, 3, 4);
            const Table queries(ElementType::float64, 40, sketched_columns, [&](int64_t row, int64_t column) {
                return row < 20 ? strangers.at(row, column) : rows.at(row, column) * 1.01;
            });
            expect_exact({{metric, 4}, rows, queries}, {.batch_rows = 20});
        }
    }
}

TEST_P(FilterTest, NeighboursThatDifferOnlyOffTheMainAxes) {
    const Table centres = low_rank_rows(60, 60, 0, 1, 2);
    for (const double spread : {1e-2, 1e-9}) {
        Random random(3);
        const Table rows(ElementType::float64, 360, sketched_columns, [&](int64_t row, int64_t column) {
            return column < 40 ? centres.at(row % 60, column) : spread * random.normal();
        });
        expect_exact({{Metric::euclidean, 3, true}, rows, rows});
    }
}

TEST(CpuBackend, SeedsLeaveRoomForTheLastNeighbour) {
    // Clusters of k rows lie whole in most groups. A seed that counted the query itself, or one row too few,
    // would shut out the last neighbour, which is in another cluster.
    for (const int64_t k : {1, 2, 5, 33, 128}) {
        const int64_t count = 6 * k + 331;
        const Table centres = low_rank_rows(count, 2, 0, 1, 2);
        Random random(k);
        const Table rows(ElementType::float32, count, sketched_columns, [&](int64_t row, int64_t column) {
            return centres.at(row % (count / k), column) + 1e-3 * random.normal();
        });
        const Problem problem{{k == 2 ? Metric::cosine : Metric::euclidean, k, true}, rows, rows};
        const std::unique_ptr<Backend> backend =
            make_cpu_backend(2, {.filter = CpuFilter::sketch, .joins_eagerly = true});
        backend->configure(problem.shape(), {count, count}, rows.view());
        std::vector<Neighbor> lists = stale_lists(count, k);
        TestRun run(problem, problem.rows(), 150);
        backend->scan({problem.batch(), {}, lists}, run);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), k)) << k;
    }
}

TEST(CpuBackend, ASketchLengthensNoRow) {
    std::vector<Table> tables{low_rank_rows(300, 1, 0, 1, 2), low_rank_rows(300, 5, 1e-7, 1, 2)};
    for (const std::string_view kind : hard_kinds())
        tables.push_back(hard_rows(kind, 300, 0, sketched_columns).train);
    const Frame frame{std::vector<double>(round_up(sketched_columns, cpu::column_multiple)), 1};
    std::vector<double> coordinates(frame.centre.size());
    std::vector<int16_t> shorts(round_up(sketched_columns, cpu::short_multiple));
    for (const cpu::Kernels& kernels : cpu::supported_kernels()) {
        for (size_t i = 0; i < tables.size() && kernels.byte_dot; ++i) {
            const cpu::Sketch sketch(kernels, Metric::euclidean, frame, tables[i].view(), 2);
            EXPECT_TRUE(i > 1 || sketch.kept_share() > 0.99) << kernels.name << i;
            for (int64_t row = 0; row < 300; ++row) {
                kernels.load({Metric::euclidean, tables[i].view(), nullptr}, row, coordinates.data());
                kernels.shorts.round(Metric::euclidean, coordinates, shorts.data());
                const int64_t whole =
                    std::inner_product(shorts.begin(), shorts.end(), shorts.begin(), int64_t{0});
                ASSERT_EQ(kernels.shorts.dot(shorts.data(), shorts.data(), std::ssize(shorts)), whole);
                const int16_t* same = shorts.data();
                const cpu::Sketch::Coordinates sketched =
                    sketch.project({same, same, same, same}).at(row % 4);
                ASSERT_LE(std::inner_product(sketched.begin(), sketched.end(), sketched.begin(), 0.0),
                          static_cast<double>(whole))
                    << kernels.name << i;
            }
        }
    }
}

#ifndef __SANITIZE_ADDRESS__
TEST(CpuBackend, ALargeSearchKeepsASketchOnlyIfItDropsPairs) {
    const std::string set = cpu_instruction_sets().front();
    if (set == "scalar") GTEST_SKIP() << "sketches need vectors";
    constexpr int64_t rows = 8192;
    const std::unique_ptr<Backend> backend = make_cpu_backend(2);
    const auto filter_for = [&](const Table& train, const Table& queries) {
        const Problem problem{{Metric::euclidean, 2}, train, queries};
        backend->configure(problem.shape(), {rows, rows}, train.view());
        std::vector<Neighbor> lists = stale_lists(rows, 2);
        TestRun run(problem, problem.rows(), rows);
        backend->scan({problem.batch(), {}, lists}, run);
        EXPECT_TRUE(
            same_lists(std::span(lists).first(200),
                       reference_search(problem.question, train.view(), queries.view().slice({0, 100})), 2));
        return backend->filter_name();
    };
    const Table flat = low_rank_rows(rows, 8, 0.1, 1, 2);
    const Table round = random_rows(ElementType::float64, rows, sketched_columns, 3);
    EXPECT_EQ(filter_for(flat, low_rank_rows(rows, 8, 0.1, 1, 4)), "int8 sketch " + set);
    EXPECT_EQ(filter_for(round, round), "int8 " + set);
    // The queries promise much, but the rows differ along other axes.
    EXPECT_EQ(filter_for(round, low_rank_rows(rows, 2, 0.1, 1, 4)), "int8 " + set);
}
#endif

}  // namespace
}  // namespace knn::test
