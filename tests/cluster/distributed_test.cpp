#include "knn/distributed.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>

#include "tests/cluster/comm/mpi_test.hpp"
#include "tests/support/scenario.hpp"

namespace knn::test {
namespace {

using testing::HasSubstr;

class Distributed : public testing::Test {
protected:
    void SetUp() override {
        if (!world().uses_mpi()) GTEST_SKIP() << "there is no launcher";
    }
};

/// This rank's share of `whole`, cut at random and the same way on every rank. A third of the shares are
/// empty.
RowRange random_share(RowRange whole, Random& random) {
    std::vector<int64_t> cuts{whole.begin, whole.end};
    while (std::ssize(cuts) <= world().size())
        cuts.push_back(random.below(3) == 0 ? cuts.back() : whole.begin + random.below(whole.size()));
    std::ranges::sort(cuts);
    return {cuts[world().rank()], cuts[world().rank() + 1]};
}

/// The parameter is KNN_BUCKETS.
class Bucketed : public Distributed, public testing::WithParamInterface<const char*> {
protected:
    Bucketed() { setenv("KNN_BUCKETS", GetParam(), 1); }
    ~Bucketed() override { unsetenv("KNN_BUCKETS"); }
};

INSTANTIATE_TEST_SUITE_P(Distributed, Bucketed, testing::Values("off", "on", "spilled"));

TEST_P(Bucketed, EachRankGetsTheAnswersOfItsOwnQueries) {
    for (uint64_t seed = 0; seed < 12; ++seed) {
        SCOPED_TRACE(seed);
        Random random(seed);
        const Metric metric = numeric_metrics.at(seed % numeric_metrics.size());
        const int64_t columns = seed % 2 == 0 ? 2 : 20;
        // Bytes in two columns tie often, across ranks too.
        const Table train = random_rows(ElementType::uint8, 1200, columns, seed);
        const Table queries = random_rows(ElementType::uint8, 150, columns, seed + 100);
        const Table wider(ElementType::float64, 150, columns,
                          [&](int64_t row, int64_t column) { return queries.at(row, column); });
        IndexOptions options = index_options(metric);
        if (seed == 6) options.box = {100, 0};
        if (seed % 3 == 0 && options.backend == "cpu") options.memory = 500'000;  // several blocks and shares
        Question question{metric, 1 + random.below(30), true, options.box};

        const RowRange first = random_share({0, 1000}, random);
        DistributedIndex index(MPI_COMM_WORLD, rows_in(train.view().slice(first)), options);
        const RowsView front = train.view().slice({0, 1000});
        EXPECT_TRUE(are_exact(index.search(self_join, question.k), question, front, front, first));

        index.add(rows_in(train.view().slice(random_share({1000, 1200}, random))));
        EXPECT_EQ(index.size(), 1200);
        question.exclude_self = false;
        const RowRange own = random_share({0, 150}, random);
        const RowsView brought = (world().rank() == 1 ? wider : queries).view().slice(own);
        EXPECT_TRUE(are_exact(index.search(rows_in(brought), question.k), question, train.view(),
                              queries.view(), own));
    }
}

TEST_P(Bucketed, AnswersEveryQuestion) {
    for (uint64_t seed = 0; seed < 12; ++seed) {
        Random random(seed);
        const Scenario scenario(seed, seed % 3 != 0, 300, 50);
        IndexOptions options = scenario.options(index_options());
        if (seed % 2 == 0 && options.backend == "cpu") options.memory = 900'000;
        const RowRange own = random_share({0, scenario.rows()}, random);
        scenario.check(DistributedIndex(MPI_COMM_WORLD, scenario.train(own), options), own,
                       random_share({0, scenario.queries()}, random));
    }
}

TEST_F(Distributed, AnErrorOnOneRankIsThrownOnAllAndChangesNothing) {
    const bool is_last = world().rank() + 1 == world().size();
    const Table train = random_rows(ElementType::float32, 400, 20, 1);
    const RowRange own = even_part({0, 400}, world().size(), world().rank());
    DistributedIndex index(MPI_COMM_WORLD, rows_in(train.view().slice(own)), index_options());

    Table bad = random_rows(ElementType::float32, 5, 20, 2);
    if (is_last) bad.set(3, 1, NAN);
    EXPECT_THAT(refusal([&] { index.add(rows_in(bad)); }), HasSubstr("holds NaN in column 1"));
    EXPECT_THAT(refusal([&] { (void)index.search(rows_in(bad), 1); }), HasSubstr("query 3 holds NaN"));
    const Table narrow = random_rows(ElementType::float32, 5, is_last ? 3 : 20, 2);
    EXPECT_THAT(refusal([&] { (void)index.search(rows_in(narrow), 1); }), HasSubstr("the queries have 3"));
    if (world().size() > 1) {
        EXPECT_THAT(refusal([&] { (void)index.search(self_join, is_last ? 2 : 1); }),
                    HasSubstr("Every rank must ask the same"));
        EXPECT_THAT(refusal([&] {
                        DistributedIndex(MPI_COMM_WORLD, {},
                                         index_options(is_last ? Metric::cosine : Metric::euclidean));
                    }),
                    HasSubstr("metric cosine"));
        // Ranks report their progress whenever they meet. One that is alone would finish this first.
        const auto stop = [&](double) {
            if (is_last) throw std::range_error("enough");
        };
        EXPECT_THROW((void)index.search(self_join, 1, {.progress = stop}), std::runtime_error);
    }
    EXPECT_TRUE(
        are_exact(index.search(self_join, 4), {Metric::euclidean, 4, true}, train.view(), train.view(), own));
}

TEST_F(Distributed, ItsMessagesNeverMeetTheCallers) {
    MPI_Comm half = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world().rank() % 2, 0, &half);
    int rank = 0;
    int ranks = 0;
    MPI_Comm_rank(half, &rank);
    MPI_Comm_size(half, &ranks);
    int received = -1;
    MPI_Request waiting = MPI_REQUEST_NULL;
    MPI_Irecv(&received, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, half, &waiting);

    const Table train = random_rows(ElementType::float32, 200, 5, world().rank() % 2);
    const RowRange own = even_part({0, 200}, ranks, rank);
    const Neighbors found =
        DistributedIndex(half, rows_in(train.view().slice(own)), index_options()).search(self_join, 3);
    EXPECT_TRUE(are_exact(found, {Metric::euclidean, 3, true}, train.view(), train.view(), own));

    MPI_Send(&rank, 1, MPI_INT, rank, 0, half);
    MPI_Wait(&waiting, MPI_STATUS_IGNORE);
    EXPECT_EQ(received, rank);
    MPI_Comm_free(&half);
}

TEST(DistributedWithoutMpi, IsRefusedAndStartsNone) {
    if (world().uses_mpi()) GTEST_SKIP() << "MPI is running";
    EXPECT_THAT(refusal([] { DistributedIndex(MPI_COMM_WORLD, {}); }), HasSubstr("MPI is not running"));
}

}  // namespace
}  // namespace knn::test
