#include "scan/collector.hpp"

#include <algorithm>

#include "core/parallel.hpp"

namespace knn {
namespace {

constexpr int64_t task_items = 16384;

int64_t number_by(const Renumbering& renumbering, int64_t number) {
    return renumbering ? renumbering(number) : number;
}

}  // namespace

Renumbering chained(Renumbering first, Renumbering second) {
    if (!first || !second) return first ? first : second;
    return [first = std::move(first), second = std::move(second)](int64_t number) {
        return second(first(number));
    };
}

void Collector::take(std::span<const Pair> found, int64_t first_row) const {
    std::vector<Neighbor> list;
    // A query's pairs mostly come together.
    for (auto pair = found.begin(); pair != found.end();) {
        const int32_t place = pair->query;
        const int64_t query = number_by(query_number, place);
        list.clear();
        for (; pair != found.end() && pair->query == place; ++pair) {
            if (!(pair->key <= keys.back())) continue;
            if (aim == Aim::counts) {
                const int64_t radius = std::ranges::lower_bound(keys, pair->key) - keys.begin();
                add_atomically<int64_t>(&counts[query * std::ssize(keys) + radius], 1);
            } else if (const int64_t row = number_by(row_number, first_row + pair->index);
                       aim == Aim::components) {
                sets.unite(query, row);
            } else {
                list.push_back({pair->key, row});
            }
        }
        if (!list.empty()) pairs->add(query, list);
    }
}

void Collector::take_many(std::span<const Pair> found, int64_t first_row) const {
    parallel_ranges(threads, std::ssize(found), task_items,
                    [&](RowRange part) { take(found.subspan(part.begin, part.size()), first_row); });
}

void Collector::take_trails(std::span<const tree::Trail> trails, int64_t first_query, size_t radius,
                            int64_t first_row) const {
    parallel_ranges(threads, std::ssize(trails), task_items, [&](RowRange part) {
        for (int64_t i = part.begin; i < part.end; ++i) {
            const int64_t found = trails[i].found;
            if (found == 0) continue;
            const int64_t query = number_by(query_number, first_query + i);
            if (aim == Aim::components) {
                sets.unite(query, number_by(row_number, first_row + found - 1));
                continue;
            }
            counts[query * keys.size() + radius] += found;
            if (radius + 1 < keys.size()) counts[query * keys.size() + radius + 1] -= found;
        }
    });
}

void Collector::take_roots(std::span<const uint32_t> roots, int64_t first_index, int64_t first_row) const {
    parallel_ranges(threads, std::ssize(roots), task_items, [&](RowRange part) {
        for (int64_t i = part.begin; i < part.end; ++i) {
            if (roots[i] == first_index + i) continue;
            sets.unite(number_by(row_number, first_row + first_index + i),
                       number_by(row_number, first_row + roots[i]));
        }
    });
}

}  // namespace knn
