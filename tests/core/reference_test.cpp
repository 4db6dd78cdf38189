// The reference judges every back end, so here it meets answers that it had no part in.

#include "core/reference.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "core/distance.hpp"
#include "tests/support/data.hpp"

namespace knn::test {
namespace {

using List = std::vector<Neighbor>;

List search(const Question& question, const Table& train, const Table& queries) {
    return reference_search(question, train.view(), queries.view());
}

double key(Metric metric, const Table& query, const Table& train) {
    return search({metric, 1}, train, query).front().key;
}

TEST(Reference, SmallCasesOfEachMetric) {
    const Table train = rows({{4, 5}, {1, 5}, {-2, -2}, {1, 1}});
    const Table query = rows({{1, 1}});
    const List squares{{0, 3}, {16, 1}, {18, 2}, {25, 0}};
    EXPECT_EQ(search({Metric::euclidean, 4}, train, query), squares);
    EXPECT_EQ(search({Metric::sqeuclidean, 4}, train, query), squares);
    EXPECT_EQ(search({Metric::manhattan, 4}, train, query), (List{{0, 3}, {4, 1}, {6, 2}, {7, 0}}));
    EXPECT_EQ(search({Metric::chebyshev, 4}, train, query), (List{{0, 3}, {3, 2}, {4, 0}, {4, 1}}));
    EXPECT_EQ(search({Metric::inner_product, 4}, train, query), (List{{-9, 0}, {-6, 1}, {-2, 3}, {4, 2}}));
}

TEST(Reference, HammingCountsBits) {
    const Table train(ElementType::uint8,
                      {{0xff, 0xff}, {0x0f, 0x80}, {0x10, 0x01}, {0x0e, 0x01}, {0x0f, 0x01}});
    EXPECT_EQ(search({Metric::hamming, 5}, train, Table(ElementType::uint8, {{0x0f, 0x01}})),
              (List{{0, 4}, {1, 3}, {2, 1}, {5, 2}, {11, 0}}));
}

TEST(Reference, CosineIgnoresLength) {
    const Table train = rows({{-3, 0, 0, 0}, {0, 1e150, 0, 0}, {7, 7, 7, 7}, {5e-324, 0, 0, 0}});
    EXPECT_EQ(search({Metric::cosine, 4}, train, rows({{2, 0, 0, 0}})),
              (List{{0, 3}, {0.5, 2}, {1, 1}, {2, 0}}));
}

TEST(Reference, OnlyEuclideanStoresARoot) {
    for (const Metric metric : all_metrics) {
        EXPECT_EQ(distance_of_key(metric, 25), metric == Metric::euclidean ? 5 : 25);
    }
}

TEST(Reference, AKeyIsNeverNegativeZero) {
    for (const Metric metric :
         {Metric::euclidean, Metric::inner_product, Metric::manhattan, Metric::chebyshev}) {
        EXPECT_FALSE(std::signbit(key(metric, rows({{0}}), rows({{-0.0}}))));
    }
    for (const double tiny : {1e-200, -1e-200}) {
        EXPECT_FALSE(std::signbit(key(Metric::inner_product, rows({{1e-200}}), rows({{tiny}}))));
    }
}

TEST(Reference, TiesGoToTheLowerRowAndShortListsArePadded) {
    const Table train = rows({{1}, {-1}, {1}});
    EXPECT_EQ(search({Metric::euclidean, 2}, train, rows({{0}})), (List{{1, 0}, {1, 1}}));
    EXPECT_EQ(search({Metric::euclidean, 4}, train, rows({{1}})),
              (List{{0, 0}, {0, 2}, {4, 1}, no_neighbor()}));
}

TEST(Reference, SelfIsLeftOutButItsDuplicateStays) {
    const Table train = rows({{1}, {3}, {1}});
    EXPECT_EQ(search({Metric::manhattan, 1, true}, train, train), (List{{0, 2}, {2, 0}, {0, 0}}));
}

TEST(Reference, TakesPiecesInAnyOrder) {
    const Table train = random_rows(ElementType::int8, 200, 2, 1);
    const Question question{Metric::chebyshev, 9, true};
    ReferenceSearch pieces(question, train.view().slice({0, 3}), {0, 1, 2});
    for (const RowRange piece : {RowRange{150, 200}, RowRange{0, 1}, RowRange{1, 1}, RowRange{1, 150}}) {
        pieces.add(train.view().slice(piece), piece.begin, 2);
    }
    EXPECT_EQ(pieces.lists(), search(question, train, train.slice({0, 3})));
}

// These come from exact rational arithmetic, rounded at each step that distance.hpp lists. Each sum changes
// with one or eight partial sums, with a tree over adjacent lanes, or without fusing; the cosine also with
// a reciprocal in place of the division. A failure here means that stored results would change.
TEST(Reference, GoldenBitsPinTheOrderOfOperations) {
    const auto golden_key = [](Metric metric, int64_t step) {
        const Table query(ElementType::float64, 1, 53,
                          [](int64_t, int64_t j) { return static_cast<double>(j * 37 % 101 - 50) / 7; });
        const Table train(ElementType::float64, 1, 53, [&](int64_t, int64_t j) {
            return static_cast<double>(j * step % 20011 - 10005) / 1300;
        });
        return key(metric, query, train);
    };
    EXPECT_EQ(golden_key(Metric::sqeuclidean, 347), 0x1.b80e3efb338dep+10);
    EXPECT_EQ(distance_of_key(Metric::euclidean, golden_key(Metric::euclidean, 347)), 0x1.4fa3da987e5c1p+5);
    EXPECT_EQ(golden_key(Metric::cosine, 308), 0x1.e226307a1d0dcp-1);
    EXPECT_EQ(golden_key(Metric::inner_product, 300), -0x1.9b2d92d92d933p+5);
    EXPECT_EQ(golden_key(Metric::manhattan, 312), 0x1.e66c88621fbb8p+7);
    EXPECT_EQ(golden_key(Metric::chebyshev, 347), 0x1.9398ecc1ff532p+3);
}

TEST(Reference, TheLargestValuesOverTheWidestRowsStayFinite) {
    const auto filled = [](double value) {
        return Table(ElementType::float64, 1, max_columns, [=](int64_t, int64_t) { return value; });
    };
    EXPECT_NEAR(key(Metric::euclidean, filled(max_magnitude), filled(-max_magnitude)), 4.194304e306, 1e297);
}

}  // namespace
}  // namespace knn::test
