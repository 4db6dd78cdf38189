#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "cluster/placement.hpp"
#include "cluster/search.hpp"
#include "core/reference.hpp"
#include "tests/cluster/comm/mpi_test.hpp"
#include "tests/support/data.hpp"
#include "tests/support/probes.hpp"

namespace knn::test {

/// The CPU, or what KNN_TEST_BACKEND names.
inline SiteOptions test_placement() {
    const char* name = std::getenv("KNN_TEST_BACKEND");
    return {.backend = parse_backend(name != nullptr ? name : "cpu"), .threads = 2, .memory_bytes = gibibyte};
}

/// One back end serves every test of a suite, so each also shows that it survived those before.
class OnEveryRank : public testing::Test {
public:
    static void SetUpTestSuite() { placed = place_rank(world(), test_placement()); }
    static void TearDownTestSuite() { placed = {}; }

    static inline PlacedRank placed;
};

/// A search on all ranks, with probes on every side. Unless told otherwise, it uses the filter and divides
/// the training rows.
struct Trial {
    Trial(Table train_rows, Table query_rows, Question asked, PlanOverrides overrides = {})
        : train_table(std::move(train_rows)),
          query_table(std::move(query_rows)),
          question(std::move(asked)),
          options{OnEveryRank::placed.placement.budget, overrides} {
        train.name = "training";
        queries.name = "query";
        options.overrides.method = overrides.method.value_or(Method::filter);
        options.overrides.split = overrides.split.value_or(Split::train);
    }

    [[nodiscard]] Plan plan() const { return plan_search(group, backend, train, queries, question, options); }

    SearchReport run() {
        return search(group, backend, train, is_self_join ? train : queries,
                      group.is_root() ? &sink : nullptr, question, options, progress);
    }

    /// Runs it, and expects the reference's bits.
    SearchReport check() {
        SearchReport report = run();
        EXPECT_EQ(report.pairs.total, train.rows() * queries.rows());
        if (!group.is_root()) return report;
        const std::vector<Neighbor> expected =
            reference_search(question, train_table.view(), query_table.view());
        EXPECT_TRUE(sink.is_in_order);
        EXPECT_TRUE(
            std::ranges::equal(std::as_bytes(std::span(sink.lists)), std::as_bytes(std::span(expected))));
        return report;
    }

    void check_each_split() {
        for (const Split split : {Split::train, Split::queries}) {
            SCOPED_TRACE(split_name(split));
            options.overrides.split = split;
            sink = {};
            EXPECT_EQ(check().split, split);
        }
    }

    std::string failure(ExitCode code) {
        return agreed_failure(code, [this] { run(); });
    }

    Table train_table;
    Table query_table;
    Question question;
    PlanOptions options;
    Group group = world();
    bool is_self_join = false;
    ProgressCallback progress;

    ProbeSource train{train_table.view()};
    ProbeSource queries{query_table.view()};
    ProbeBackend backend{*OnEveryRank::placed.backend};
    ProbeSink sink;
};

inline Table floats(int64_t rows, int64_t columns, uint64_t seed) {
    return random_rows(ElementType::float32, rows, columns, seed);
}

}  // namespace knn::test
