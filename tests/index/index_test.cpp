#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <map>

#include "backends/cuda/cuda_backend.hpp"
#include "core/units.hpp"
#include "tests/support/answers.hpp"

namespace knn::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr ElementType f32 = ElementType::float32;

/// Rows that only Rows::read can reach.
Rows read_from(const Table& table, int64_t& rows_read) {
    Rows rows{nullptr, table.rows(), table.columns(), type_of(table.type())};
    rows.read = [&table, &rows_read](int64_t first, int64_t count, void* out) {
        const RowsView part = table.view().slice({first, first + count});
        std::memcpy(out, part.data, part.bytes());
        rows_read += count;
    };
    return rows;
}

TEST(Index, AnyOrderOfCallsGivesTheReferencesAnswers) {
    for (uint64_t seed = 0; seed < 48; ++seed) {
        SCOPED_TRACE(seed);
        Random random(seed);
        const Metric metric = numeric_metrics.at(seed % numeric_metrics.size());
        const int64_t columns = std::array{2, 3, 20, 70}.at(random.below(4));
        const Table all = random_rows(all_element_types.at(random.below(7)), 6000, columns, seed);
        IndexOptions options = index_options(metric);
        options.copy = random.below(3) > 0;
        if (is_euclidean(metric) && columns == 3 && random.below(2) == 0) options.box = {2.5};
        if (random.below(3) == 0) options.memory = (options.backend == "cpu" ? 2 : 64) * mebibyte;

        int64_t rows = 50 + random.below(2000);
        Index index(rows_in(all.view().slice({0, rows})), options);
        for (int call = 0; call < 6; ++call) {
            const int64_t added = random.below(2) * (1 + random.below(random.below(2) == 0 ? 5 : 600));
            index.add(rows_in(all.view().slice({rows, rows + added})));
            rows += added;
            ASSERT_EQ(index.size(), rows);

            // Equal sizes in a row would find out a back end that kept the last call's queries.
            const Table queries = random_rows(all_element_types.at(random.below(7)),
                                              call < 3 ? 7 : 1 + random.below(40), columns, random.bits());
            const Question question{metric, 1 + random.below(45), false, box_of(options.box, columns)};
            ASSERT_TRUE(are_exact(index.search(rows_in(queries), question.k), question,
                                  all.view().slice({0, rows}), queries.view()));
        }
    }
}

TEST(Index, ASelfJoinLeavesEachRowOutUnlessAsked) {
    for (const int64_t columns : {3, 40}) {
        const Table train = random_rows(ElementType::uint8, 900, columns, 1);
        IndexOptions options = index_options();
        if (options.backend == "cpu") options.memory = 400 * kibibyte;  // several batches
        const Index index(rows_in(train), options);
        EXPECT_TRUE(
            are_exact(index.search(self_join, 5), {Metric::euclidean, 5, true}, train.view(), train.view()));
        EXPECT_TRUE(are_exact(index.search(self_join, 5, {.include_self = true}), {Metric::euclidean, 5},
                              train.view(), train.view()));
    }
}

uint64_t digest_of(const Neighbors& found) {
    uint64_t digest = 0;
    for (size_t i = 0; i < found.neighbors.size(); ++i) {
        digest = Random(digest ^ static_cast<uint64_t>(found.neighbors[i])).bits();
        digest = Random(digest ^ std::bit_cast<uint64_t>(found.distances[i])).bits();
    }
    return digest;
}

// The other tests compare a machine with its own reference. These digests were taken on x86-64, and must be
// those of every processor, compiler and back end.
TEST(Index, GivesTheSameBitsOnEveryMachine) {
    const std::map<std::string, uint64_t> recorded{
        {"euclidean", 0xcf13f66a609ae5c9},   {"sqeuclidean", 0xdef721a462b3641d},
        {"cosine", 0xcf7a85faccb6a27a},      {"inner-product", 0x2d73161a18084965},
        {"manhattan", 0xb335178573f82af1},   {"chebyshev", 0xa906d67b3dd9e406},
        {"hamming", 0xb61435f52ef33f2a},     {"correlation", 0x91249470fcb7ad6e},
        {"great-circle", 0xaaf0997f7e46654b}};
    for (const auto& [metric, expected] : recorded) {
        IndexOptions options = index_options();
        options.metric = metric;
        const bool is_bits = metric == "hamming";
        const bool is_sky = metric == "great-circle";
        uint64_t digest = 0;
        for (const int64_t columns : {3, 37, 200}) {
            Random random(columns);
            const Table train(is_bits ? ElementType::uint8 : ElementType::float64, 500, is_sky ? 2 : columns,
                              [&](int64_t, int64_t) {
                                  const double value = 90 * random.uniform();
                                  return is_bits ? std::floor(value) : 2 * value - 90;
                              });
            digest ^= digest_of(Index(rows_in(train), options).search(self_join, is_sky ? 400 : 10));
        }
        EXPECT_EQ(digest, expected) << metric << " gives 0x" << std::hex << digest;
    }
}

TEST(Index, HardRowsAreExactInSmallBatchesToo) {
    for (const std::string_view kind : hard_kinds()) {
        const TrainAndQueries data = hard_rows(kind, 9000, 6, 24);
        const Index index(rows_in(data.train), index_options());
        for (const int64_t k : {1, 10})
            EXPECT_TRUE(are_exact(index.search(rows_in(data.queries), k), {Metric::euclidean, k},
                                  data.train.view(), data.queries.view()))
                << kind;
    }
}

TEST(Index, KeepsItsOwnCopy) {
    const Table train = random_rows(f32, 500, 30, 1);
    Table given = train;
    const Index index(rows_in(given), index_options());
    for (int64_t row = 0; row < given.rows(); ++row) given.set(row, 0, NAN);
    EXPECT_TRUE(
        are_exact(index.search(self_join, 3), {Metric::euclidean, 3, true}, train.view(), train.view()));
}

TEST(Index, ReadsRowsOnceIfTheyFitAndAgainIfNot) {
    const Table train = random_rows(f32, 40000, 64, 1);
    const Table queries = random_rows(f32, 3, 64, 2);
    for (const bool fits : {true, false}) {
        IndexOptions options = index_options();
        if (!fits && options.backend != "cpu") continue;
        if (!fits) options.memory = 4 * mebibyte;
        int64_t rows_read = 0;
        const Index index(read_from(train, rows_read), options);
        Statistics statistics;
        for (int call = 0; call < 3; ++call) {
            rows_read = 0;
            EXPECT_TRUE(are_exact(index.search(rows_in(queries), 4, {.statistics = &statistics}),
                                  {Metric::euclidean, 4}, train.view(), queries.view()));
        }
        EXPECT_EQ(statistics.resident, fits);
        EXPECT_EQ(rows_read, fits ? 0 : train.rows());
    }
}

TEST(Index, TakesAnyStrides) {
    const Table stored = random_rows(f32, 60, 50, 1);
    // Every other stored column is a row, and the stored rows are its columns, backwards.
    const Table meant(f32, 25, 60,
                      [&](int64_t row, int64_t column) { return stored.at(59 - column, 2 * row); });
    const Rows strided{stored.view().row(59), 25, 60, Type::float32, 8, -200};
    for (const bool copy : {true, false}) {
        IndexOptions options = index_options();
        options.copy = copy;
        EXPECT_TRUE(are_exact(Index(strided, options).search(strided, 6), {Metric::euclidean, 6},
                              meant.view(), meant.view()));
    }
}

TEST(Index, ReadsBfloat16AndWideIntegersExactly) {
    std::vector<uint16_t> halves;
    std::vector<int64_t> wholes;
    const Table meant(ElementType::float64, 40, 5, [&](int64_t row, int64_t column) {
        const auto value = static_cast<float>((row * 37 + column * 11) % 200 - 100) * 0x1p50F;
        halves.push_back(std::bit_cast<uint32_t>(value) >> 16U);
        wholes.push_back(static_cast<int64_t>(value));
        return value;
    });
    const Index index({halves.data(), 40, 5, Type::bfloat16}, index_options());
    EXPECT_TRUE(are_exact(index.search(rows_of(wholes.data(), 40, 5), 7), {Metric::euclidean, 7},
                          meant.view(), meant.view()));

    wholes[13] = (int64_t{1} << 53) + 1;
    EXPECT_THAT(refusal([&] { (void)index.search(rows_of(wholes.data(), 40, 5), 7); }),
                HasSubstr("query 2 holds an integer in column 3"));
}

TEST(Index, WiderRowsThatAreAddedKeepAllTheirDigits) {
    const Table bytes = random_rows(ElementType::uint8, 300, 20, 1);
    const Table all(ElementType::float64, 400, 20, [&](int64_t row, int64_t column) {
        return bytes.at(row % 300, column) + (row < 300 ? 0 : 1e-9);
    });
    for (const bool copy : {true, false}) {
        IndexOptions options = index_options();
        options.copy = copy;
        Index index(rows_in(bytes), options);
        index.add(rows_in(all.view().slice({300, 400})));
        EXPECT_TRUE(
            are_exact(index.search(self_join, 2), {Metric::euclidean, 2, true}, all.view(), all.view()));
    }
}

TEST(Index, ARefusalNamesItsCauseAndLeavesTheIndexAsItWas) {
    const Table train = random_rows(f32, 100, 20, 1);
    Table bad = random_rows(f32, 10, 20, 2);
    bad.set(4, 7, NAN);
    Index index(rows_in(train), index_options());
    const auto search = [&](const Queries& queries, int64_t k) {
        return refusal([&] { (void)index.search(queries, k); });
    };

    EXPECT_THAT(refusal([&] { index.add(rows_in(bad)); }),
                HasSubstr("row 4 of those added (training row 104) holds NaN in column 7"));
    EXPECT_THAT(refusal([&] { index.add(rows_in(random_rows(f32, 1, 3, 1))); }), HasSubstr("3 columns"));
    EXPECT_THAT(search(rows_in(bad), 1), HasSubstr("query 4 holds NaN in column 7"));
    EXPECT_THAT(search(rows_in(random_rows(f32, 1, 3, 1)), 1), HasSubstr("the queries have 3"));
    EXPECT_THAT(search(rows_in(train), 0), HasSubstr("at least 1"));
    EXPECT_THAT(search(rows_in(train), int64_t{1} << 60), HasSubstr("only 100 training rows"));
    EXPECT_THAT(search(self_join, 100), HasSubstr("include_self"));
    EXPECT_THAT(search(Rows{nullptr, 1, 20}, 1), HasSubstr("`data` or `read`"));
    EXPECT_THAT(search(Rows{.data = &train, .rows = 1, .columns = 20, .device = 99}, 1),
                HasSubstr("CUDA device 99"));
    EXPECT_THAT(refusal([&] { index.search_into({}, self_join, 1); }), HasSubstr("each of the 100 queries"));
    EXPECT_EQ(index.size(), 100);
    EXPECT_TRUE(
        are_exact(index.search(self_join, 9), {Metric::euclidean, 9, true}, train.view(), train.view()));
}

TEST(Index, BadOptionsAreRefusedByTheirOwnNames) {
    const Table train = random_rows(f32, 100, 20, 1);
    const auto opening = [&](const IndexOptions& options) {
        return refusal([&] { const Index index(rows_in(train), options); });
    };
    EXPECT_THAT(opening({.metric = "l2"}), AllOf(HasSubstr("l2"), HasSubstr("euclidean")));
    EXPECT_THAT(opening({.metric = "hamming"}), HasSubstr("metric hamming"));
    EXPECT_THAT(opening({.box = {1, 2}}), HasSubstr("box has 2 lengths"));
    EXPECT_THAT(opening({.backend = "tpu"}), HasSubstr("Use backend auto"));
    EXPECT_THAT(opening({.backend = "cpu", .threads = 0}), HasSubstr("threads must"));

    const std::string small = opening({.backend = "cpu", .memory = 1000});
    const int64_t least = std::stoll(small.substr(small.find("at least ") + 9));
    EXPECT_EQ(Index(rows_in(train), {.backend = "cpu", .memory = least}).search(self_join, 10).queries, 100);
}

TEST(Index, MayStartEmptyAndBeRefilled) {
    Index index({}, index_options());
    EXPECT_THAT(refusal([&] { (void)index.search(self_join, 1); }), HasSubstr("no training rows"));
    for (const int64_t columns : {20, 20, 3}) {
        const Table train = random_rows(f32, 200, columns, index.size() + columns);
        index.reset(rows_in(train));
        EXPECT_TRUE(
            are_exact(index.search(self_join, 2), {Metric::euclidean, 2, true}, train.view(), train.view()));
        EXPECT_EQ(index.search(Rows{}, 2).queries, 0);
    }
}

TEST(Index, RowsAndAnswersMayLieOnTheGpu) {
    if (index_options().backend != "cuda") GTEST_SKIP() << "KNN_TEST_BACKEND is not cuda";
    const std::unique_ptr<DeviceArrays> gpu = make_cuda_arrays(0);
    const DeviceArrays& arrays = *gpu;
    for (const int64_t columns : {3, 64}) {
        for (const int64_t step : {1, 2}) {
            const Table stored = random_rows(f32, 5000, columns * step, 1);
            const Table meant(f32, 5000, columns,
                              [&](int64_t row, int64_t column) { return stored.at(row, column * step); });
            const Buffer there = arrays.allocate(stored.view().bytes());
            arrays.copy(there.get(), stored.view().data, stored.view().bytes());
            const auto part = [&](int64_t first, int64_t rows) {
                return Rows{there.get() + first * columns * step * 4,
                            rows,
                            columns,
                            Type::float32,
                            columns * step * 4,
                            step * 4,
                            0};
            };
            Index index(part(0, 4000), index_options());
            index.add(part(4000, 900));
            index.add(rows_in(meant.view().slice({4900, 5000})));

            Neighbors found{50, 8, std::vector<double>(400), std::vector<int64_t>(400)};
            const Buffer answers = arrays.allocate(6400);
            index.search_into({reinterpret_cast<double*>(answers.get()),
                               reinterpret_cast<int64_t*>(answers.get() + 3200), 50, 0},
                              part(0, 50), 8);
            arrays.copy(found.distances.data(), answers.get(), 3200);
            arrays.copy(found.neighbors.data(), answers.get() + 3200, 3200);
            EXPECT_TRUE(are_exact(found, {Metric::euclidean, 8}, meant.view(), meant.view().slice({0, 50})));
        }
    }
}

}  // namespace
}  // namespace knn::test
