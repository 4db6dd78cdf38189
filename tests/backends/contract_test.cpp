// What backend.hpp promises besides the answer: batches, runs, limits, ending early and failing.

#include <algorithm>
#include <cmath>
#include <thread>

#include "core/merge.hpp"
#include "core/validate.hpp"
#include "tests/backends/harness.hpp"

namespace knn::test {
namespace {

constexpr int64_t beyond_32_bits = (int64_t{1} << 32) + 12345;

Problem easy_problem(Metric metric = Metric::euclidean) {
    return random_problem({metric, 10}, 3000, 40, 20);
}

Problem self_join(Metric metric, int64_t k, const Table& rows, int64_t first_row = 0) {
    return {{metric, k, true}, rows, rows, first_row, first_row};
}

TEST_P(BackendTest, FootprintIsPlausible) {
    for (const int64_t columns : {int64_t{1}, int64_t{128}, max_columns}) {
        const Footprint footprint = backend().footprint(with_method({{Metric::euclidean, 10}, columns}));
        EXPECT_GE(std::min({footprint.host_fixed_bytes, footprint.host_bytes_per_query,
                            footprint.host_bytes_per_chunk_row, footprint.device_fixed_bytes,
                            footprint.device_bytes_per_query, footprint.device_bytes_per_row}),
                  0);
        EXPECT_GE(std::min({footprint.device_row_multiple, footprint.preferred_chunk_rows,
                            footprint.preferred_batch_rows}),
                  1);
        EXPECT_EQ(footprint.device_bytes_per_row > 0, GetParam().has_device);
    }
}

TEST_P(BackendTest, ForecastsWhatACollectedPairCosts) {
    const RowsView none{nullptr, 0, 32, ElementType::float32};
    const Cost cost =
        backend().forecast({.columns = 32, .aim = Aim::counts}, none, none).filter.value_or(Cost{});
    EXPECT_GT(cost.collected_seconds, 0);
}

TEST_P(BackendTest, AnyChunkSize) {
    expect_exact(random_problem({Metric::euclidean, 10}, 300, 9, 20), {.chunk_rows = 1});
    expect_exact(random_problem({Metric::cosine, 10}, 300, 9, 20), {.chunk_rows = 1, .device_multiples = 2});
    for (const int64_t chunk_rows : {37, 256, 1001, 100000}) {
        expect_exact(easy_problem(), {.chunk_rows = chunk_rows});
    }
}

TEST_P(BackendTest, AnyBatchSize) {
    expect_exact(random_problem({Metric::inner_product, 10}, 300, 4, 20), {.batch_rows = 1});
    for (const int64_t batch_rows : {17, 5000}) expect_exact(easy_problem(), {.batch_rows = batch_rows});
}

TEST_P(BackendTest, ResidentRunsAreReadOnce) {
    for (const Metric metric : {Metric::euclidean, Metric::cosine, Metric::manhattan}) {
        const Problem problem = easy_problem(metric);
        const Totals totals = expect_exact(problem, {.batch_rows = 15, .chunk_rows = 333, .runs = 3});
        if (GetParam().has_device || GetParam().method == Method::tree) {
            EXPECT_EQ(totals.rows_read, problem.train.rows());
        }
    }
}

// A device that holds the rows begins on a large batch before all of it has arrived.
TEST_P(FilterTest, ALargeBatchMeetsResidentRows) {
    static const Problem problem{{Metric::cosine, 2},
                                 random_rows(ElementType::float32, 9, 2048, 1),
                                 random_rows(ElementType::float64, 1200, 2048, 2)};
    expect_exact(problem, {.batch_rows = 600, .runs = 2});
}

TEST_P(BackendTest, Streaming) {
    for (const int64_t multiples : {2, 3, 4, 7}) {
        for (const int64_t chunk_rows : {101, 3000}) {
            expect_exact(easy_problem(), {.chunk_rows = chunk_rows, .device_multiples = multiples});
        }
    }
    for (const Metric metric : numeric_metrics) {
        expect_exact(easy_problem(metric),
                     {.batch_rows = 25, .chunk_rows = 700, .runs = 2, .device_multiples = 2});
    }
}

TEST_P(BackendTest, ConfigureForgetsRowsAndQueries) {
    for (const uint64_t seed : {1, 2}) {
        expect_exact({{Metric::euclidean, 5},
                      random_rows(ElementType::float32, 500, 8, seed),
                      random_rows(ElementType::float32, 5, 8, seed + 10)});
    }
}

TEST_P(BackendTest, HeldRowsServeOtherQuestionsAndGrow) {
    Problem problem = random_problem({Metric::euclidean, 1}, 9000, 40, 12);
    const Table all_queries = problem.queries;
    configure(problem);
    int64_t rows_read = 0;
    int64_t turn = 0;
    for (const int64_t rows : {6000, 6000, 6000, 6001, 6002, 9000, 9000}) {
        // The same numbers stand for other queries each time.
        problem.queries =
            turn % 3 == 2 ? random_rows(ElementType::int16, 5, 12, 3) : all_queries.slice({turn, turn + 30});
        problem.question.k = std::array{3, 3, 200, 10}[turn % 4];
        problem.question.exclude_self = turn++ % 2 == 1;
        backend().ask(with_method(problem.shape()), 400);
        std::vector<Neighbor> lists = stale_lists(problem.queries.rows(), problem.question.k);
        TestRun run(problem, {0, rows}, 9000);
        backend().scan({problem.batch(), {}, lists}, run);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, run.rows()), problem.question.k)) << turn;
        rows_read += run.rows_read();
    }
    if (GetParam().has_device) {
        EXPECT_LT(rows_read, 3 * 9000);
    }
}

TEST_P(BackendTest, RowNumbersBeyond32Bits) {
    Problem problem = easy_problem();
    problem.first_query = beyond_32_bits;
    for (const int64_t first_row : {(int64_t{1} << 31) - 700, (int64_t{1} << 32) - 700, int64_t{1} << 60}) {
        problem.first_row = first_row;
        expect_exact(problem, {.chunk_rows = 999, .runs = 2});
        expect_exact(problem, {.chunk_rows = 999, .runs = 2, .device_multiples = 3});
    }
}

TEST_P(BackendTest, EmptyRuns) {
    for (const int64_t multiples : {0, 2}) {
        for (const int64_t rows : {0, 2}) {
            Problem problem = random_problem({Metric::euclidean, 3}, rows, 5, 8);
            problem.first_row = 77;
            expect_exact(problem, {.batch_rows = 3, .runs = 4, .device_multiples = multiples});
        }
    }
}

TEST_P(FilterTest, TheSampleAffectsOnlySpeed) {
    const auto sample_of = [](double offset, double spread) {
        Random random(3);
        return Table(ElementType::float64, 5, 9,
                     [&](int64_t, int64_t) { return offset + spread * random.normal(); });
    };
    for (const Metric metric :
         {Metric::euclidean, Metric::cosine, Metric::inner_product, Metric::manhattan}) {
        const Problem problem = random_problem({metric, 5}, 700, 5, 9, ElementType::float64);
        for (const Table& sample : {sample_of(0, 1).slice({0, 0}), sample_of(NAN, 0), sample_of(0, 0),
                                    sample_of(0, 1e-300), sample_of(0, 1e149), sample_of(1e9, 1e-3)}) {
            expect_exact(problem, {.sample = sample.view()});
        }
    }
}

TEST_P(BackendTest, Limits) {
    for (const std::string_view kind : {"near to far", "lattice", "many duplicates", "1e-170"}) {
        SCOPED_TRACE(kind);
        const TrainAndQueries data = hard_rows(kind, 1500, 24, 8);
        for (const Metric metric :
             {Metric::euclidean, Metric::cosine, Metric::inner_product, Metric::chebyshev}) {
            const int64_t k = 12;
            const Problem problem{{metric, k}, data.train, data.queries, beyond_32_bits};
            const std::vector<Neighbor>& lists = expected_lists(problem, problem.rows());
            std::vector<Neighbor> limits;
            for (int64_t query = 0; query < data.queries.rows(); ++query) {
                const Neighbor entry = lists[query * k + query * 5 % k];
                const std::array choices{entry,
                                         Neighbor{entry.key, entry.row + 1},
                                         Neighbor{entry.key, 0},
                                         Neighbor{entry.key, 2 * beyond_32_bits},
                                         Neighbor{std::nextafter(entry.key, INFINITY), 0},
                                         lists[query * k],
                                         no_neighbor()};
                limits.push_back(choices[query % choices.size()]);
            }
            expect_exact(problem, {}, limits);
            expect_exact(problem, {.batch_rows = 13, .chunk_rows = 400, .device_multiples = 2}, limits);
        }
    }
}

TEST_P(BackendTest, LimitsSpareRerankingAndLastOneScan) {
    const Problem problem = random_problem({Metric::euclidean, 300}, 3000, 10, 20);
    const std::vector<Neighbor>& expected = expected_lists(problem, problem.rows());
    std::vector<Neighbor> limits;
    for (int64_t query = 0; query < 10; ++query) limits.push_back(expected[query * 300 + 2]);
    const int64_t reranked = expect_exact(problem, {}, limits).reranked_pairs;
    if (GetParam().has_filter) {
        EXPECT_LT(reranked, 10 * 100);
    }

    std::vector<Neighbor> lists = stale_lists(10, 300);
    TestRun run(problem, problem.rows(), 3000);
    backend().scan({problem.batch(), {}, lists}, run);
    EXPECT_TRUE(same_lists(lists, expected, 300));
}

TEST_P(BackendTest, SelfIsLeftOut) {
    const Table rows = random_rows(ElementType::float32, 400, 12, 1);
    for (const Metric metric : numeric_metrics) expect_exact(self_join(metric, 1, rows));
    const Problem problem = self_join(Metric::euclidean, 10, rows, beyond_32_bits);
    expect_exact(problem, {.batch_rows = 150, .chunk_rows = 77, .runs = 2});
    expect_exact(problem, {.batch_rows = 150, .chunk_rows = 77, .runs = 2, .device_multiples = 2});
}

TEST_P(BackendTest, SelfIsLeftOutButItsDuplicatesStay) {
    for (const std::string_view kind : {"all equal", "many duplicates"}) {
        Problem problem = self_join(Metric::euclidean, 8, hard_rows(kind, 2500, 0, 6).train);
        problem.queries = problem.train.slice({2, 40});
        problem.first_query = 2;
        expect_exact(problem);
        expect_exact(problem, {.chunk_rows = 500, .device_multiples = 2});
    }
}

TEST_P(BackendTest, SelfIsKnownByItsWholeNumber) {
    Problem problem = self_join(Metric::euclidean, 3, random_rows(ElementType::float32, 100, 6, 1));
    problem.first_row = int64_t{1} << 32;
    expect_exact(problem);
    std::swap(problem.first_row, problem.first_query);
    expect_exact(problem);
}

TEST_P(BackendTest, SelfJoinOfAllOtherRows) {
    const Table rows = random_rows(ElementType::float32, 70, 6, 1);
    for (const int64_t k : {69, 70}) expect_exact(self_join(Metric::euclidean, k, rows));
    expect_exact(self_join(Metric::euclidean, 1, rows.slice({0, 1})));
}

TEST_P(BackendTest, ProgressCountsEveryPair) {
    const Problem problem = random_problem({Metric::euclidean, 3}, 3000, 200, 8);
    for (const int64_t multiples : {0, 2}) {
        configure(problem, {.chunk_rows = 2000, .device_multiples = multiples});
        std::vector<Neighbor> lists = stale_lists(200, 3);
        TestRun run(problem, problem.rows(), 2000);
        int64_t pairs = 0;
        // Not the thread that configured it.
        std::thread([&] {
            const auto progress = [&](int64_t more) {
                pairs += more;
                return Urge::go_on;
            };
            EXPECT_NO_THROW(backend().scan({problem.batch(), {}, lists, progress}, run));
        }).join();
        EXPECT_EQ(pairs, 3000 * 200);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), 3));
    }
}

TEST_P(BackendTest, EndingEarlyCoversTheFrontOfTheRun) {
    const Question question{Metric::euclidean, 10};
    const int64_t rows =
        std::max<int64_t>(8000, 32 * backend().footprint(with_method({question, 8})).device_row_multiple);
    Problem problem = random_problem(question, rows, 9, 8);
    problem.first_row = 1000;
    for (const int64_t multiples : {0, 2}) {
        for (const int64_t wanted_pairs : {int64_t{0}, 9 * rows / 4}) {
            configure(problem, {.chunk_rows = 300, .device_multiples = multiples});
            std::vector<Neighbor> lists = stale_lists(9, 10);
            int64_t pairs = 0;
            const auto progress = [&](int64_t more) {
                return (pairs += more) < wanted_pairs ? Urge::go_on : Urge::end_soon;
            };
            TestRun run(problem, problem.rows(), 300);
            const RowRange finished = backend().scan({problem.batch(), {}, lists, progress}, run).finished;
            ASSERT_EQ(finished.begin, problem.first_row);
            ASSERT_GT(finished.size(), 0);
            ASSERT_LE(finished.size(), multiples == 0 ? rows : rows - 1);
            EXPECT_TRUE(same_lists(lists, expected_lists(problem, finished), 10));

            TestRun again(problem, problem.rows(), 300);
            EXPECT_EQ(backend().scan({problem.batch(), {}, lists}, again).finished, problem.rows());
            EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), 10));
        }
    }
}

TEST_P(BackendTest, APieceThatIsGivenUpLeavesNoTraceAndLosesNothing) {
    const int64_t k = 10;
    const int64_t queries = 300;
    const Problem problem = random_problem({Metric::euclidean, k}, 5000, queries, 8);
    for (const int64_t multiples : {0, 2}) {
        configure(problem, {.chunk_rows = 1500, .device_multiples = multiples});
        std::vector<Neighbor> lists = stale_lists(queries, k);
        int64_t pairs = 0;
        const auto progress = [&](int64_t more) {
            return (pairs += more) < queries * 2000 ? Urge::go_on : Urge::end_now;
        };
        TestRun run(problem, problem.rows(), 1500);
        const RowRange finished = backend().scan({problem.batch(), {}, lists, progress, 0}, run).finished;
        ASSERT_LT(finished.size(), 2000);
        drop_rows_from(finished.end, lists, k);
        EXPECT_EQ(pairs, queries * finished.size());

        std::vector<Neighbor> later = stale_lists(queries, k);
        TestRun rest(problem, {finished.end, problem.rows().end}, 1500);
        backend().scan({problem.batch(), {}, later}, rest);
        for (int64_t i = 0; i < queries * k; i += k)
            merge_into(std::span(lists).subspan(i, k), std::span(later).subspan(i, k));
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), k));
    }
}

TEST_P(BackendTest, WorksInItsOwnHostMemory) {
    const Problem problem = easy_problem();
    const RowsView queries = problem.queries.view();
    const HostBuffer chunk = backend().allocate_host(500 * queries.row_bytes());
    const HostBuffer batch = backend().allocate_host(queries.bytes());
    const HostBuffer results = backend().allocate_host(400 * sizeof(Neighbor));
    for (const HostBuffer* buffer : {&chunk, &batch, &results}) {
        EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer->get()) % 64, 0U);
    }
    std::copy_n(queries.data, queries.bytes(), batch.get());
    const std::span lists(reinterpret_cast<Neighbor*>(results.get()), 400);
    for (const int64_t multiples : {0, 2}) {
        configure(problem, {.chunk_rows = 500, .device_multiples = multiples});
        TestRun run(problem, problem.rows(), 500);
        run.use_buffer(chunk.get());
        backend().scan({{{batch.get(), queries.rows, queries.columns, queries.type}}, {}, lists}, run);
        EXPECT_TRUE(same_lists(lists, expected_lists(problem, problem.rows()), 10));
    }
}

TEST_P(BackendTest, InvalidRowsAreNamed) {
    struct Fault {
        Metric metric;
        ElementType type;
        double value;
    };
    const std::array faults{
        Fault{Metric::euclidean, ElementType::float32, NAN},
        Fault{Metric::chebyshev, ElementType::float32, NAN},
        Fault{Metric::cosine, ElementType::float16, NAN},
        Fault{Metric::inner_product, ElementType::float16, INFINITY},
        Fault{Metric::manhattan, ElementType::float64, -INFINITY},
        Fault{Metric::euclidean, ElementType::float64, std::nextafter(max_magnitude, INFINITY)},
        Fault{Metric::cosine, ElementType::float64, -1e151},
        Fault{Metric::cosine, ElementType::float32, -0.0},
        Fault{Metric::cosine, ElementType::uint8, 0}};
    int64_t turn = 0;
    for (const Fault& fault : faults) {
        Problem valid = random_problem({fault.metric, 3}, 1100, 11, 19, fault.type);
        valid.first_row = beyond_32_bits;
        valid.first_query = 2 * beyond_32_bits;
        for (const Side side : {Side::train, Side::query}) {
            SCOPED_TRACE(testing::Message() << "case " << turn);
            Problem problem = valid;
            Table& table = side == Side::train ? problem.train : problem.queries;
            const int64_t row = (table.rows() - 1) * (turn % 3) / 2;
            for (int64_t column = fault.value == 0 ? 0 : 18; column < 19; ++column) {
                table.set(row, column, fault.value);
            }
            const Feed feed{.chunk_rows = 300, .device_multiples = turn++ % 4 < 2 ? 0 : 2};
            try {
                expect_exact(problem, feed);
                ADD_FAILURE() << "nothing was thrown";
            } catch (const InvalidRow& error) {
                EXPECT_EQ(error.side(), side);
                EXPECT_EQ(error.row(), row + (side == Side::train ? valid.first_row : valid.first_query));
            }
            expect_exact(valid, feed);
        }
    }
}

TEST_P(BackendTest, ZeroRowsAreValidExceptUnderCosine) {
    const Table rows(ElementType::float32, {{0, 0}, {-0.0, 0}, {1, -1}, {0, -0.0}, {-2, 2}});
    for (const Metric metric : numeric_metrics) {
        if (metric != Metric::cosine) expect_exact({{metric, 4}, rows, rows});
    }
}

TEST_P(BackendTest, AReadersExceptionPassesThrough) {
    const Problem problem = easy_problem();
    for (const int64_t multiples : {0, 2}) {
        for (const int64_t failing_row : {0, 1700, 2999}) {
            const Feed feed{.chunk_rows = 400, .device_multiples = multiples};
            configure(problem, feed);
            std::vector<Neighbor> lists = stale_lists(40, 10);
            TestRun run(problem, problem.rows(), 400);
            run.fail_at(failing_row);
            EXPECT_THROW(backend().scan({problem.batch(), {}, lists}, run), std::range_error);
            expect_exact(problem, feed);
        }
    }
}

}  // namespace
}  // namespace knn::test
