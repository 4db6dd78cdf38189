#pragma once

// The plain search that every back end is judged against: every pair, in float64, with no filter.

#include <functional>
#include <span>
#include <vector>

#include "core/neighbor.hpp"
#include "core/question.hpp"
#include "core/rows.hpp"

namespace knn {

/// A row as the distance sees it: float64, and of unit length under cosine. `out` has rows.columns entries.
void load_point(Metric metric, RowsView rows, int64_t index, std::span<double> out);

/// The key of two rows from load_point(). `box` is as in Question.
double reference_key(Metric metric, std::span<const double> query, std::span<const double> train,
                     std::span<const double> box = {});

/// Takes the training rows in any order and in pieces of any size. All rows must be valid (validate.hpp).
class ReferenceSearch {
public:
    /// Copies the queries. `query_numbers` gives each one's row number, for leaving it out of its own list.
    ReferenceSearch(Question question, RowsView queries, std::vector<int64_t> query_numbers,
                    std::vector<int32_t> query_groups = {});

    /// `groups` has one for each of these rows, if the question needs them.
    void add(RowsView train, int64_t first_row, int threads = 1, const int32_t* groups = nullptr);

    /// In place of add(): calls `use` for every eligible pair within the radius. One thread has all of a
    /// query's.
    void for_each_pair(RowsView train, int64_t first_row, int threads, const int32_t* groups,
                       const std::function<void(int64_t query, Neighbor entry)>& use) const;

    /// One list a query.
    [[nodiscard]] std::vector<Neighbor> lists() const;

private:
    Question question_;
    std::vector<int64_t> query_numbers_;
    std::vector<int32_t> query_groups_;
    std::vector<std::vector<double>> points_;
    std::vector<std::vector<Neighbor>> heaps_;
};

/// The whole search in one call, with both sides numbered from 0.
std::vector<Neighbor> reference_search(const Question& question, RowsView train, RowsView queries);

}  // namespace knn
