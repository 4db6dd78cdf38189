#pragma once

// What tests of the public library share.

#include <gtest/gtest.h>

#include <cstdlib>

#include "core/merge.hpp"
#include "core/reference.hpp"
#include "core/strided.hpp"
#include "knn/index.hpp"
#include "tests/support/data.hpp"

namespace knn::test {

inline Rows rows_in(RowsView rows) {
    return {rows.data, rows.rows, rows.columns, type_of(rows.type)};
}

inline Rows rows_in(const Table& table) {
    return rows_in(table.view());
}

/// The CPU, or what KNN_TEST_BACKEND names.
inline IndexOptions index_options(Metric metric = Metric::euclidean) {
    const char* backend = std::getenv("KNN_TEST_BACKEND");
    return {.metric = std::string(metric_name(metric)),
            .backend = backend != nullptr ? backend : "cpu",
            .threads = 2};
}

/// Whether these are the reference's answers, bit for bit, for the queries in `range`.
inline testing::AssertionResult are_exact(const Neighbors& found, const Question& question, RowsView train,
                                          RowsView queries, std::optional<RowRange> range = {}) {
    const RowRange own = range.value_or(RowRange{0, queries.rows});
    std::vector<int64_t> numbers;
    for (int64_t query = own.begin; query < own.end; ++query) numbers.push_back(query);
    ReferenceSearch reference(question, queries.slice(own), numbers);
    reference.add(train, 0);
    const std::vector<Neighbor> lists = reference.lists();
    std::vector<double> distances(lists.size());
    std::vector<int64_t> neighbors(lists.size());
    split_lists(question.metric, lists, distances.data(), neighbors.data());

    if (found.queries != own.size() || found.k != question.k || found.neighbors.size() != lists.size())
        return testing::AssertionFailure() << found.queries << " lists of " << found.k;
    for (size_t i = 0; i < lists.size(); ++i) {
        if (found.neighbors[i] == neighbors[i] && found.distances[i] == distances[i]) continue;
        return testing::AssertionFailure()
               << "entry " << i << " is row " << found.neighbors[i] << " at " << found.distances[i]
               << ", not row " << neighbors[i] << " at " << distances[i];
    }
    return testing::AssertionSuccess();
}

/// The message of the std::invalid_argument that `work` must throw. It must name no flag.
inline std::string refusal(const std::function<void()>& work) {
    try {
        work();
    } catch (const std::invalid_argument& error) {
        const std::string_view message = error.what();
        EXPECT_TRUE(message.find("--") == std::string::npos && message.find(" -k") == std::string::npos)
            << message;
        return error.what();
    }
    ADD_FAILURE() << "nothing was refused";
    return {};
}

}  // namespace knn::test
