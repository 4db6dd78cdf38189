// A few small searches that between them reach every kernel and every path through one. A race checker slows
// a search down a hundredfold, and can still run these for every variant.

#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

TEST_P(FilterTest, TourOfMetrics) {
    for (const Metric metric : all_metrics) {
        const ElementType type = metric == Metric::hamming ? ElementType::uint8 : ElementType::float32;
        expect_exact(random_problem({metric, 3}, 600, 5, 20, type));
    }
}

// Each length of a last slice, and queries that do not stay in shared memory, in float16 and in int8.
TEST_P(FilterTest, TourOfWidths) {
    for (const int64_t columns : {96, 112, 128, 800})
        expect_exact(random_problem({Metric::euclidean, 3}, 600, 5, columns));
}

// Each form of the distance, in each kernel's range of widths.
TEST_P(TreeTest, TourOfWalks) {
    for (const int64_t columns : {3, 6, 9, 16, 20}) {
        for (const Question& question :
             {Question{Metric::euclidean, 3}, Question{Metric::cosine, 3}, Question{Metric::inner_product, 3},
              Question{.k = 3, .box = std::vector(columns, 1.5)}}) {
            expect_exact(random_problem(question, 600, 40, columns));
        }
    }
}

TEST_P(BackendTest, TourOfLongListsStreamed) {
    expect_exact(random_problem({Metric::euclidean, 300}, 2500, 2, 8), {.device_multiples = 9});
}

// One query among easy ones overflows in a large stage, and again when that is repeated in small ones.
TEST_P(FilterTest, TourOfOverflows) {
    Random random(1);
    const auto rows = [&](int64_t count, int64_t period) {
        return Table(ElementType::float32, count, 8,
                     [&](int64_t row, int64_t) { return row % period == 0 ? 3.0 : random.normal(); });
    };
    const Table train = rows(14000, 3);
    expect_exact({{Metric::euclidean, 3}, train, rows(12, 12)});
}

}  // namespace
}  // namespace knn::test
