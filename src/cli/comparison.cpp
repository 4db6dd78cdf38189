#include "cli/comparison.hpp"

#include <fmt/format.h>

#include <bit>

#include "core/distance.hpp"

namespace knn::cli {

Differences compare_lists(const ResultReader& result, std::span<const int64_t> queries,
                          std::span<const Neighbor> expected) {
    if (queries.empty()) return {};
    const Question question = result.header().question;
    std::vector<int64_t> lists(queries.begin(), queries.end());
    for (int64_t& list : lists) list -= result.header().query_range().begin;
    const StoredLists stored = result.read(lists);
    Differences differences;
    for (int64_t list = 0; list < std::ssize(queries); ++list) {
        for (int64_t place = 0; place < question.k; ++place) {
            const int64_t entry = list * question.k + place;
            const double distance = distance_of_key(question.metric, expected[entry].key);
            if (stored.neighbors[entry] == expected[entry].row &&
                std::bit_cast<uint64_t>(stored.distances[entry]) == std::bit_cast<uint64_t>(distance)) {
                continue;
            }
            if (differences.count++ == 0) {
                differences.first = fmt::format(
                    "entry {} of query {} is row {} at distance {}, where the reference finds row {} at {}",
                    place, queries[list], stored.neighbors[entry], stored.distances[entry],
                    expected[entry].row, distance);
            }
            break;
        }
    }
    return differences;
}

}  // namespace knn::cli
