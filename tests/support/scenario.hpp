#pragma once

// Random combinations of everything that can be asked, and the plain answers to them.

#include "tests/support/answers.hpp"

namespace knn::test {

class Scenario {
public:
    /// `for_trees`: few columns, and perhaps a box or the sphere.
    Scenario(uint64_t seed, bool for_trees, int64_t rows, int64_t queries);

    /// Without the choice of a back end.
    [[nodiscard]] IndexOptions options(IndexOptions base) const;
    [[nodiscard]] int64_t rows() const { return train_.rows(); }
    [[nodiscard]] int64_t queries() const { return queries_.rows(); }
    [[nodiscard]] Rows train(RowRange range) const;

    /// Asks every kind of question of an index of all the rows, of which this process has `own_rows`.
    void check(const Index& index, RowRange own_rows, RowRange own_queries) const;

private:
    /// Each query's eligible rows, in order.
    [[nodiscard]] std::vector<std::vector<Neighbor>> all_pairs(bool is_self_join,
                                                               const SearchOptions& asked) const;
    void check_lists(const Index& index, const Queries& queries, RowRange own, SearchOptions asked,
                     Random& random) const;
    void check_components(const Index& index, RowRange own, const SearchOptions& asked, Random& random) const;

    uint64_t seed_;
    Metric metric_;
    std::vector<double> box_;
    bool skips_;
    Table train_;
    Table queries_;
    std::vector<int32_t> train_groups_;
    std::vector<int32_t> query_groups_;
};

}  // namespace knn::test
