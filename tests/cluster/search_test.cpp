#include <fmt/format.h>

#include <chrono>
#include <cmath>
#include <thread>

#include "cluster/list_exchange.hpp"
#include "tests/cluster/trial.hpp"

namespace knn::test {
namespace {

using Search = OnEveryRank;

/// Few distinct rows, so that ties cross every boundary between ranks and rounds.
Table lattice(int64_t rows, uint64_t seed) {
    Random random(seed);
    return {ElementType::float32, rows, 3,
            [&](int64_t, int64_t) { return 1.0 + static_cast<double>(random.below(2)); }};
}

/// The limit only keeps a failing test from hanging.
bool eventually(const std::function<bool()>& condition) {
    for (const Stopwatch watch; !condition() && watch.seconds() < 60;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return condition();
}

TEST_F(Search, MatchesTheReferenceUnderEveryMetric) {
    for (const Metric metric : numeric_metrics) {
        SCOPED_TRACE(metric_name(metric));
        Trial(floats(1003, 19, 1), floats(41, 19, 2), {metric, 7}).check_each_split();
    }
    Trial(random_rows(ElementType::uint8, 1003, 5, 1), random_rows(ElementType::uint8, 41, 5, 2),
          {Metric::hamming, 7})
        .check_each_split();
}

TEST_F(Search, GivesTheSameBitsHoweverDivided) {
    Random random(3);
    for (int i = 0; i < 40; ++i) {
        const int64_t rows = 1 + random.below(300);
        const int64_t queries = 1 + random.below(40);
        const int64_t k = 1 + random.below(i % 4 == 0 ? rows : std::min<int64_t>(rows, 9));
        const PlanOverrides overrides{1 + random.below(50),
                                      1 + random.below(25),
                                      3 + random.below(40),
                                      {},
                                      i % 3 == 0 ? Method::tree : Method::filter,
                                      i % 3 == 1};
        SCOPED_TRACE(fmt::format("{} rows, {} queries, k={}, chunk {}, batch {}, round {}", rows, queries, k,
                                 *overrides.chunk_rows, *overrides.batch_rows, *overrides.round_rows));
        const bool ties = i % 2 == 0;
        Trial trial(ties ? lattice(rows, i) : floats(rows, 5, i),
                    ties ? lattice(queries, 99) : floats(queries, 5, 99),
                    {numeric_metrics.at(random.below(numeric_metrics.size())), k}, overrides);
        trial.group = world().with_piece_bytes(k * 8 + 101 + random.below(900));
        trial.check_each_split();
    }
}

TEST_F(Search, TakesOverridesOfOneAndOfAnySize) {
    constexpr int64_t huge = std::numeric_limits<int64_t>::max();
    Trial(lattice(30, 1), lattice(4, 2), {.k = 5}, {1, 1, 1}).check_each_split();
    Trial(lattice(30, 1), lattice(4, 2), {.k = 5}, {huge, huge, huge}).check_each_split();
}

TEST_F(Search, TakesSidesOfDifferentTypes) {
    Trial(random_rows(ElementType::uint8, 500, 7, 1), random_rows(ElementType::float64, 23, 7, 2), {.k = 3},
          {33, 10})
        .check_each_split();
}

TEST_F(Search, JoinsATableWithItself) {
    for (const Question& question : {Question{.k = 4, .exclude_self = true},
                                     Question{.k = 60, .exclude_self = true}, Question{.k = 61}}) {
        Trial trial(lattice(61, 1), lattice(61, 1), question, {7, 13, 5});
        trial.is_self_join = true;
        trial.check_each_split();
    }
}

TEST_F(Search, ManagesWithMoreRanksThanRows) {
    Trial(floats(1, 1, 1), floats(1, 1, 2), {.k = 1}).check_each_split();
    Trial(floats(2, 4, 1), floats(5, 4, 2), {.k = 2}, {.batch_rows = 2, .round_rows = 1}).check_each_split();
}

TEST_F(Search, WritesNothingForNoQueries) {
    Trial trial(floats(50, 4, 1), floats(0, 4, 2), {.k = 2});
    trial.check();
    EXPECT_EQ(trial.backend.scans, 0);
    EXPECT_EQ(trial.backend.allocated_bytes, 0);
}

TEST_F(Search, KeepsToEachRanksOwnBudget) {
    Trial trial(floats(9000, 16, 1), floats(150, 16, 2), {.k = 50});
    const Shape shape{trial.question, 16};
    const Footprint footprint = trial.backend.footprint(shape);
    const int64_t spare_bytes = (100 + 40 * world().rank()) * kibibyte;
    trial.options.budget.memory_bytes = footprint.host_fixed_bytes + spare_bytes;
    const Plan plan = trial.plan();
    EXPECT_GT(plan.batches, 1);
    trial.check();
    EXPECT_LE(trial.backend.allocated_bytes,
              plan.ranks[world().rank()].memory_bytes - footprint.host_fixed_bytes);
    EXPECT_LE(trial.backend.allocated_bytes, spare_bytes);
}

TEST_F(Search, AllocatesNoMoreThanThePlanCounts) {
    for (const PlanOverrides& overrides :
         {PlanOverrides{}, PlanOverrides{9, 11}, PlanOverrides{9, {}, 20}, PlanOverrides{9, 11, 20},
          PlanOverrides{.pilot = true}, PlanOverrides{.split = Split::queries},
          PlanOverrides{9, 11, 20, Split::queries}}) {
        Trial trial(floats(400, 6, 1), floats(50, 6, 2), {.k = 30}, overrides);
        const RankPlan own = trial.plan().ranks[world().rank()];
        const Footprint footprint = trial.backend.footprint({trial.question, 6});
        trial.check();
        EXPECT_LE(trial.backend.allocated_bytes + own.sample_rows * trial.train.row_bytes(),
                  own.memory_bytes - footprint.host_fixed_bytes -
                      own.sizes.batch_rows * footprint.host_bytes_per_query -
                      own.sizes.chunk_rows * footprint.host_bytes_per_chunk_row);
    }
}

TEST_F(Search, ReadsEachRowOnceOverAllRanks) {
    Trial trial(floats(4000, 17, 1), floats(50, 17, 2), {.k = 3}, {100, 7, 130});
    const RankPlan own = trial.plan().ranks[world().rank()];
    EXPECT_EQ(trial.train.rows_read + trial.queries.rows_read, 0);
    trial.train.before_read = [&](RowRange rows) {
        EXPECT_TRUE(rows.begin >= own.part.begin && rows.end <= own.part.end);
    };
    trial.backend.before_configure = [](RowsView sample) { EXPECT_EQ(sample.rows, 256); };
    trial.check();
    EXPECT_EQ(trial.train.rows_read, own.part.size() + 256);
    EXPECT_EQ(world().reduce(Reduction::sum, trial.queries.rows_read.load()), 50);
}

TEST_F(Search, ReadsOneSampleOfNarrowRowsForAllRanks) {
    Trial trial(floats(9000, 3, 1), floats(100, 3, 2), {.k = 3});
    trial.options.selection = {RowRange{100, 8900}, RowRange{90, 100}};
    trial.train.before_read = [](RowRange rows) { EXPECT_TRUE(rows.begin >= 100 && rows.end <= 8900); };
    (void)trial.plan();
    EXPECT_EQ(world().reduce(Reduction::sum, trial.train.rows_read.load()), 8192);
    EXPECT_EQ(world().reduce(Reduction::sum, trial.queries.rows_read.load()), 10);
}

TEST_F(Search, SharesLimitsBetweenRounds) {
    // Row i lies at i + 1, and the query at 0: rank 0's first round finds the answer.
    const Table line(ElementType::float32, 24L * world().size(), 1,
                     [](int64_t row, int64_t) { return static_cast<double>(row + 1); });
    Trial trial(line, Table(ElementType::float32, {{0}}), {.k = 2}, {.round_rows = 6});
    trial.backend.before_scan = [](const ScanRequest& request, int64_t round) {
        const std::vector<Neighbor> limits(request.limits.begin(), request.limits.end());
        const int64_t row = round == 1 ? 24 * world().rank() + 1 : 1;
        const std::vector<Neighbor> expected(round > 0 ? 1 : 0,
                                             {static_cast<double>((row + 1) * (row + 1)), row});
        EXPECT_EQ(limits, expected) << "round " << round;
    };
    trial.check();
    EXPECT_EQ(trial.backend.scans, 4);
}

TEST_F(Search, APilotBoundsTheTraffic) {
    if (world().size() < 3) GTEST_SKIP() << "a pilot needs more ranks to pay";
    const auto report = [](bool pilot) {
        return Trial(floats(3000L * world().size(), 20, 1), floats(24, 20, 2), {.k = 60}, {.pilot = pilot})
            .check();
    };
    const SearchReport plain = report(false);
    const SearchReport piloted = report(true);
    const int64_t list_bytes = int64_t{24} * 60 * sizeof(Neighbor);
    EXPECT_GE(plain.bytes_exchanged, (world().size() - 1) * list_bytes);
    EXPECT_LE(piloted.bytes_exchanged, (5 + 2 * std::log2(world().size())) * list_bytes);
}

TEST_F(Search, APilotThatMeetsOnlyFarRowsOrTiesLosesNothing) {
    const Table line(ElementType::float32, 900, 2,
                     [](int64_t row, int64_t) { return std::floor(static_cast<double>(row) / 3); });
    Trial trial(line, line, {.k = 7, .exclude_self = true}, {.batch_rows = 400, .pilot = true});
    EXPECT_TRUE(trial.plan().rounds.has_pilot());
    trial.check();
    Trial(lattice(900, 1), lattice(30, 2), {.k = 7}, {.pilot = true}).check();
}

TEST_F(Search, ExchangesLongListsInPieces) {
    const int64_t queries = 90L * world().size();
    EXPECT_TRUE(world().size() == 1 || ExchangeSizes(world().size(), queries, 200, false).piece_queries < 90);
    // Full lists, then lists that their ranks cannot fill, then lists that limits cut short.
    Trial(floats(210L * world().size(), 2, 1), floats(queries, 2, 2), {.k = 200}).check();
    Trial(floats(190L * world().size() + 10, 2, 1), floats(queries, 2, 2), {.k = 200}).check();
    Trial(floats(700L * world().size(), 2, 1), floats(queries, 2, 2), {.k = 200}, {.round_rows = 250})
        .check();
}

TEST_F(Search, DividedQueriesTravelOnlyAsFinishedLists) {
    const int64_t own_queries = 6;
    Trial trial(floats(500, 17, 1), floats(own_queries * world().size(), 17, 2), {.k = 3},
                {.split = Split::queries});
    EXPECT_EQ(trial.check().bytes_exchanged,
              (world().size() - 1) * own_queries * 3 * int64_t{sizeof(Neighbor)});
    EXPECT_EQ(trial.queries.rows_read, own_queries);
}

TEST_F(Search, APeriodicQuestionGetsTrees) {
    Trial trial(floats(900, 3, 1), floats(40, 3, 2), {.k = 5, .box = {1.5, 0, 2}}, {.batch_rows = 25});
    trial.options.overrides.method.reset();
    EXPECT_EQ(trial.plan().shape.method, Method::tree);
    trial.check_each_split();
}

TEST_F(Search, ScansWhileItReadsAndWrites) {
    Trial trial(floats(100, 17, 1), floats(32, 17, 2), {.k = 2}, {.batch_rows = 8});
    std::atomic<int64_t> loading_batch = 0;
    trial.queries.before_read = [&](RowRange rows) { loading_batch = rows.begin / 8; };
    trial.backend.before_scan = [&](const ScanRequest&, int64_t batch) {
        EXPECT_TRUE(eventually([&] { return loading_batch >= std::min<int64_t>(batch + 1, 3); }));
    };
    trial.sink.before_write = [&](RowRange rows) {
        EXPECT_TRUE(
            eventually([&] { return trial.backend.scans >= std::min<int64_t>(rows.begin / 8 + 2, 4); }));
    };
    trial.check();
}

TEST_F(Search, ReportsProgressOnTheCallingThread) {
    Trial trial(floats(100, 4, 1), floats(20, 4, 2), {.k = 2}, {.batch_rows = 10});
    std::atomic<double> latest = 0;
    trial.progress = [&, caller = std::this_thread::get_id()](double share) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        EXPECT_GE(share, latest.exchange(share));
    };
    trial.backend.before_scan = [&](const ScanRequest&, int64_t batch) {
        EXPECT_TRUE(batch == 0 || eventually([&] { return latest > 0; }));
        EXPECT_LE(latest, 0.5);
    };
    trial.check();
    EXPECT_EQ(latest, 1);
}

TEST_F(Search, GivesEveryRankTheSameReport) {
    const SearchReport report = Trial(floats(2000, 24, 1), floats(30, 24, 2), {.k = 5}).check();
    EXPECT_GE(report.pairs.reranked, 30 * 5);
    EXPECT_FALSE(report.filter_name.empty());
    for (const double seconds : {report.seconds.setup, report.seconds.scan, report.seconds.write}) {
        EXPECT_GT(seconds, 0);
        EXPECT_LE(seconds, report.seconds.total);
        EXPECT_EQ(world().reduce(Reduction::min, seconds), seconds);
    }
}

TEST_F(Search, RunsOnEachRankAlone) {
    Trial trial(floats(200, 4, world().rank()), floats(9, 4, 99), {.k = 3});
    trial.group = Group::solo();
    trial.check();
}

TEST_F(Search, GathersWhereEveryRankRuns) {
    Placement own = placed.placement;
    own.unusable = {"a \"quoted\" \\ line\n", "", std::to_string(world().rank())};
    const std::vector<Placement> ranks = gather_placements(world(), own);
    EXPECT_EQ(std::ssize(ranks), world().is_root() ? world().size() : 0);
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
        own.unusable.back() = std::to_string(rank);
        EXPECT_EQ(ranks[rank].unusable, own.unusable);
        EXPECT_EQ(ranks[rank].backend, own.backend);
        EXPECT_EQ(ranks[rank].budget.memory_bytes, gibibyte);
        EXPECT_FALSE(ranks[rank].host.empty() || ranks[rank].device.empty());
    }
}

}  // namespace
}  // namespace knn::test
