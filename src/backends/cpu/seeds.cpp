#include "backends/cpu/seeds.hpp"

#include <array>

#include "backends/cpu/selection.hpp"
#include "core/parallel.hpp"
#include "scan/tree/host_order.hpp"

namespace knn::cpu {
namespace {

/// Larger groups give lower seeds, but cost more, and their rows should stay in a cache.
constexpr int64_t group_rows_per_neighbor = 16;
constexpr int64_t least_group_rows = 64;
constexpr int64_t most_group_rows = 512;
/// Beyond this, a seed would be hardly lower than what a query's first few rows give it.
constexpr int64_t most_seeded_k = most_group_rows / 4;

/// Of the queries from joined.begin on, along the sketch's main axes.
tree::HostOrder spatial_order(const Setting& setting, const PreparedRows& queries, RowRange joined,
                              int64_t group_rows) {
    tree::HostOrder order({}, Sketch::main_axes, joined.size(), setting.threads);
    parallel_ranges(setting.threads, joined.size(), group_rows, [&](RowRange part) {
        std::array<double, Sketch::main_axes> place{};
        const RowsView view{reinterpret_cast<const std::byte*>(place.data()), 1, Sketch::main_axes,
                            ElementType::float64};
        for (int64_t i = part.begin; i < part.end; ++i) {
            const int64_t query = joined.begin + i;
            setting.sketch->locate(queries.shorts(query), queries.rounded(query).scale, place);
            order.load(Side::query, {view}, i);
        }
    });
    order.sort(static_cast<int>(joined.size()), static_cast<int>(group_rows));
    return order;
}

/// Fills a square table with the upper bound of each member against each, as an ordinal. It is infinite where
/// the one could not be the other's neighbour.
void bound_pairs(const Setting& setting, const PreparedRows& queries, const Admission& admission,
                 std::span<const int64_t> members, int32_t* uppers) {
    const int64_t size = std::ssize(members);
    const auto enter = [&](int64_t a, int64_t b, float upper) {
        const bool counts =
            !std::isnan(upper) && admission.admits(members[a], queries.first_row() + members[b]);
        uppers[a * size + b] = to_ordinal(counts ? upper : INFINITY);
    };
    for (int64_t first = 0; first < size; first += 4) {
        const int64_t end = std::min(first + 4, size);
        Four<const int16_t*> some{};
        for (int64_t i = 0; i < 4; ++i) {
            some[i] = queries.shorts(members[std::min(first + i, size - 1)]);
            if (end + i < size) queries.prefetch_shorts(members[end + i]);
        }
        for (int64_t b = 0; b < end; ++b) {
            const Four<int32_t> dots =
                setting.kernels->shorts.dots(queries.shorts(members[b]), some, setting.choice.shorts);
            for (int64_t a = first; a < end; ++a) {
                // All queries have the same margin, so the bound holds both ways.
                const float upper =
                    score_bounds(setting.choice.certificate, queries.rounded(members[a]),
                                 queries.rounded(members[b]), static_cast<float>(dots[a - first]))
                        .upper;
                enter(a, b, upper);
                enter(b, a, upper);
            }
        }
    }
}

}  // namespace

std::vector<float> seed_thresholds(const Setting& setting, const PreparedRows& queries, RowRange joined,
                                   const Admission& admission, int64_t room_bytes) {
    const int64_t k = setting.shape.question.k;
    const int64_t group_rows = std::clamp(group_rows_per_neighbor * k, least_group_rows, most_group_rows);
    const int64_t table_entries = group_rows * group_rows;
    if (k > most_seeded_k || tree::HostOrder::fixed_bytes(Sketch::main_axes, 0) +
                                     joined.size() * tree::HostOrder::bytes_per_row(Sketch::main_axes) +
                                     setting.threads * table_entries * bytes_of <
                                 int32_t >> room_bytes)
        return {};

    const tree::HostOrder order = spatial_order(setting, queries, joined, group_rows);
    std::vector<float> seeds(queries.size(), INFINITY);
    const AlignedArray<int32_t> tables(setting.threads * table_entries);
    parallel_for(setting.threads, divide_up(joined.size(), group_rows), [&](int64_t group, int thread) {
        // The last group reaches back, to be as large as the others.
        const int64_t end = std::min((group + 1) * group_rows, joined.size());
        const int64_t size = std::min(group_rows, end);
        std::array<int64_t, most_group_rows> members{};
        for (int64_t i = 0; i < size; ++i) members[i] = joined.begin + order.index_at(end - size + i);
        int32_t* uppers = &tables[thread * table_entries];
        bound_pairs(setting, queries, admission, std::span(members).first(size), uppers);
        for (int64_t i = group * group_rows - (end - size); i < size && k <= size; ++i)
            seeds[members[i]] = from_ordinal(kth_smallest(std::span(uppers + i * size, size), k));
    });
    return seeds;
}

}  // namespace knn::cpu
