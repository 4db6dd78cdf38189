#include "storage/export/list_stream.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/error.hpp"
#include "storage/export/conventions.hpp"

namespace knn {
namespace {

constexpr int64_t entries_at_once = int64_t{1} << 18;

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

ListBatch read_batch(const ResultReader& result, RowRange queries, int64_t k) {
    ListBatch batch;
    batch.queries = {queries.begin, queries.begin};
    const std::vector<int64_t> offsets = result.offsets(queries);
    // Lists are read whole, and may be far longer than k.
    for (int64_t from = 0, to = 0; from < queries.size(); from = to) {
        for (++to; to < queries.size() && offsets[to + 1] - offsets[from] <= entries_at_once;) ++to;
        append_lists(result, std::span(offsets).subspan(from, to - from + 1), k, batch);
    }
    return batch;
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

Pieces pieces_of_lists(const ResultReader& result, std::function<std::string(const ListBatch&)> make,
                       BatchLimits limits) {
    const ResultHeader& header = result.header();
    const int64_t queries = header.queries();
    const auto batches_before = [&result, &header, limits](int64_t query) {
        const int64_t entries = header.entries ? result.offsets({query, query}).front()
                                               : query * std::min(header.list_length(), limits.k);
        return static_cast<double>(entries) * limits.entry_share +
               static_cast<double>(query) * limits.list_share;
    };
    const double batches = batches_before(queries);
    const auto count = static_cast<int64_t>(std::ceil(batches));
    const auto first_of = [=](int64_t batch) {
        if (batch == count) return queries;
        const double before = batches * share_of(batch, count);
        RowRange between{0, queries};
        while (!between.empty()) {
            const int64_t middle = std::midpoint(between.begin, between.end);
            between = batches_before(middle) < before ? RowRange{middle + 1, between.end}
                                                      : RowRange{between.begin, middle};
        }
        return between.begin;
    };
    return {count, [&result, first_of, make = std::move(make), k = limits.k](int64_t batch) {
                return make(read_batch(result, {first_of(batch), first_of(batch + 1)}, k));
            }};
}

}  // namespace knn
