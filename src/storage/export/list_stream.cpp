#include "storage/export/list_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace knn {
namespace {

/// Appends the first `k` entries of each list in `range`.
void append_lists(const ResultReader& result, RowRange range, int64_t k, StoredLists& out) {
    const ResultHeader& header = result.header();
    const RowRange train = header.train_range();
    const bool may_be_negative = header.question.metric == Metric::inner_product;
    const StoredLists stored = result.read(range);
    for (int64_t list = 0; list < range.size(); ++list) {
        const int64_t excluded =
            header.question.exclude_self ? header.query_range().begin + range.begin + list : -1;
        for (int64_t i = list * header.question.k; i < list * header.question.k + k; ++i) {
            const int64_t row = stored.neighbors[i];
            const double distance = stored.distances[i];
            if (row < train.begin || row >= train.end || row == excluded || !std::isfinite(distance) ||
                (distance < 0 && !may_be_negative)) {
                throw InputError(fmt::format(
                    "{} is damaged: list {} names row {} at distance {}, which its search cannot have found. "
                    "Copy the file again, or repeat the search.",
                    result.path(), range.begin + list, row, distance));
            }
            out.neighbors.push_back(row);
            out.distances.push_back(distance);
        }
    }
}

}  // namespace

void for_each_batch(const ResultReader& result, int64_t k, int64_t batch_entries, const ListVisitor& visit) {
    const int64_t queries = result.header().queries();
    const int64_t batch_lists = std::max<int64_t>(batch_entries / k, 1);
    // Lists are read whole, and may be far longer than k.
    const int64_t read_lists = std::max<int64_t>(default_batch_entries / result.header().question.k, 1);
    StoredLists lists;
    for (int64_t begin = 0; begin < queries; begin += batch_lists) {
        const int64_t end = std::min(begin + batch_lists, queries);
        lists.neighbors.clear();
        lists.distances.clear();
        for (int64_t first = begin; first < end; first += read_lists) {
            append_lists(result, {first, std::min(first + read_lists, end)}, k, lists);
        }
        visit({begin, end}, lists);
    }
}

}  // namespace knn
