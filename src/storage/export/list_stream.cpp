#include "storage/export/list_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/error.hpp"

namespace knn {
namespace {

/// Appends the first `k` entries of the lists that come next, and have these offsets in the result.
void append_lists(const ResultReader& result, std::span<const int64_t> offsets, int64_t k, ListBatch& batch) {
    const ResultHeader& header = result.header();
    const RowRange train = header.train_range();
    const bool may_be_negative = header.question.metric == Metric::inner_product;
    const bool may_be_padded = header.goal.aim == Aim::nearest && header.may_be_short();
    const auto kept = [&](size_t list) { return std::min(offsets[list + 1] - offsets[list], k); };
    const size_t last = offsets.size() - 2;
    const StoredEntries stored = result.read_entries({offsets.front(), offsets[last] + kept(last)});
    for (size_t list = 0; list <= last; ++list, ++batch.queries.end) {
        const int64_t excluded =
            header.question.exclude_self ? header.query_range().begin + batch.queries.end : -1;
        const int64_t begin = offsets[list] - offsets.front();
        for (int64_t i = begin; i < begin + kept(list); ++i) {
            const int64_t row = stored.neighbors[i];
            const double distance = stored.distances[i];
            if (may_be_padded && row == -1 && distance == HUGE_VAL) continue;
            if (row < train.begin || row >= train.end || row == excluded || !std::isfinite(distance) ||
                (distance < 0 && !may_be_negative)) {
                throw InputError(fmt::format(
                    "{} is damaged: list {} names row {} at distance {}, which its search cannot have found. "
                    "Copy the file again, or repeat the search.",
                    result.path(), batch.queries.end, row, distance));
            }
            batch.neighbors.push_back(row);
            batch.distances.push_back(distance);
        }
        batch.offsets.push_back(std::ssize(batch.neighbors));
    }
}

}  // namespace

void require_lists(const ResultReader& result, std::string_view user) {
    const Goal& goal = result.header().goal;
    if (goal.has_lists() && !goal.kth_only) return;
    const auto [content, remedy] =
        goal.kth_only             ? std::pair("only the last entry of each list", "Search without --kth-only")
        : goal.aim == Aim::counts ? std::pair("counts", "Search without --count")
                                  : std::pair("components", "Search with -k or --radius");
    throw InputError(fmt::format("{} holds {}, and {} needs lists of neighbours. {}.", result.path(), content,
                                 user, remedy));
}

void for_each_batch(const ResultReader& result, const std::function<void(const ListBatch&)>& visit,
                    BatchLimits limits) {
    const int64_t queries = result.header().queries();
    for (int64_t first = 0; first < queries; first += limits.lists) {
        const std::vector<int64_t> offsets = result.offsets({first, std::min(first + limits.lists, queries)});
        const int64_t lists = std::ssize(offsets) - 1;
        for (int64_t begin = 0, end = 0; begin < lists; begin = end) {
            const auto kept = [&](int64_t list) {
                return std::min(offsets[list + 1] - offsets[list], limits.k);
            };
            for (int64_t entries = kept(end++); end < lists && entries + kept(end) <= limits.entries;)
                entries += kept(end++);
            ListBatch batch;
            batch.queries = {first + begin, first + begin};
            // Lists are read whole, and may be far longer than k.
            for (int64_t from = begin, to = from; from < end; from = to) {
                for (++to; to < end && offsets[to + 1] - offsets[from] <= BatchLimits().entries;) ++to;
                append_lists(result, std::span(offsets).subspan(from, to - from + 1), limits.k, batch);
            }
            visit(batch);
        }
    }
}

}  // namespace knn
