// The float64 keys: of chosen pairs (the re-rank), and of all pairs where a filter cannot help.

#include "kernels/cuda/points.cuh"
#include "kernels/cuda/thresholds.cuh"

namespace knn::cuda {
namespace {

constexpr int rerank_threads = 64;
constexpr int rerank_teams = rerank_threads / team_threads;

/// So many of a query's columns are widened once, into shared memory.
constexpr int most_cached_columns = 8 * strip_columns;

__device__ void store_strip(double* to, const Strip& strip) {
#pragma unroll
    for (int i = 0; i < strip_values; ++i) to[strip_column(0, i)] = strip.values[i];
}

/// A team takes a pair. Blocks stride through the queries in x, and through a query's candidates in y.
template <Metric metric>
__global__ void __launch_bounds__(rerank_threads, 16)
    rerank_kernel(const __grid_constant__ Queries queries, QuerySet set, const __grid_constant__ Points train,
                  int min_count, int cached_columns, Tally* tally) {
    extern __shared__ double cached[];
    const auto columns = static_cast<int>(train.rows.columns);
    const auto first = static_cast<int>(blockIdx.y * rerank_teams);
    const auto step = static_cast<int>(gridDim.y * rerank_teams);
    unsigned long long pairs = 0;
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        const int query = set[member];
        const int count = queries.counts[query];
        if (count < min_count || count <= first) continue;
        pairs += count;
        const int* places = queries.places + queries.first_candidate(query);
        int next_place = places[min(first + team_index(), count - 1)];
        const Point query_point(metric, queries.points, query);
        __syncthreads();
        for (int column = team_index() * strip_columns; column < cached_columns;
             column += rerank_teams * strip_columns)
            store_strip(cached + column, query_point.strip(column));
        __syncthreads();

        for (int i = first + team_index(); i < count; i += step) {
            const Point train_point(metric, train, next_place);
            next_place = places[min(i + step, count - 1)];
            double partial = 0;
            int column = 0;
            for (; column < cached_columns; column += strip_columns) {
                const Strip x = train_point.strip(column);
#pragma unroll
                for (int j = 0; j < strip_values; ++j)
                    partial = accumulate(metric, partial, cached[strip_column(column, j)], x.values[j]);
            }
            for (; column < columns; column += strip_columns) {
                const Strip x = train_point.strip(column);
                const Strip q = query_point.strip(column);
#pragma unroll
                for (int j = 0; j < strip_values; ++j)
                    partial = accumulate(metric, partial, q.values[j], x.values[j]);
            }
            const double key = key_of_total(metric, team_total(metric, partial));
            if (team_lane() == 0) queries.values[queries.first_candidate(query) + i].key = key;
        }
    }
    if (threadIdx.x == 0 && blockIdx.y == 0 && pairs > 0) atomicAdd(&tally->reranked_pairs, pairs);
}

constexpr int scan_threads = 256;
constexpr int scan_teams = scan_threads / team_threads;
constexpr int team_queries = 4;
constexpr int team_rows = 8;
constexpr int team_pairs = team_queries * team_rows;
constexpr int block_queries = 32;
constexpr int block_rows = 16;
static_assert(block_queries * block_rows == scan_teams * team_pairs && block_rows == scan_teams &&
              tile_rows <= scan_threads);

/// One level of the fixed tree for many pairs at once. Each thread gives away half of its pairs' sums and
/// completes the other half, so that after all levels thread l holds pairs 2 l and 2 l + 1.
template <Metric metric, int width>
__device__ void fold(double (&sums)[team_pairs]) {
    constexpr int half = team_pairs * width / team_threads;
    const bool upper = (team_lane() & width) != 0;
#pragma unroll
    for (int i = 0; i < half; ++i) {
        const double given = upper ? sums[i] : sums[i + half];
        sums[i] = combine(metric, upper ? sums[i + half] : sums[i], __shfl_xor_sync(~0U, given, width));
    }
    if constexpr (width > 1) fold<metric, width / 2>(sums);
}

/// A block takes 32 queries and a share of one tile, 16 rows at a time. A team takes 4 × 8 of those pairs.
template <Metric metric>
__global__ void __launch_bounds__(scan_threads, 2)
    scan_kernel(const __grid_constant__ Queries queries, QuerySet set, const __grid_constant__ Train train,
                TileSet tiles, int query_blocks, Tally* tally) {
    __shared__ double query_strips[block_queries][strip_columns];
    __shared__ double train_strips[block_rows][strip_columns];
    const auto columns = static_cast<int>(train.points.rows.columns);
    const int first_member = static_cast<int>(blockIdx.x % query_blocks) * block_queries;
    const int share_rows = tile_rows / static_cast<int>(gridDim.y);
    const int first_position =
        tiles[blockIdx.x / query_blocks] * tile_rows + static_cast<int>(blockIdx.y) * share_rows;
    // The two teams of a warp read the same training rows.
    const int own_queries = team_index() % (block_queries / team_queries) * team_queries;
    const int own_rows = team_index() / (block_queries / team_queries) * team_rows;

    const int member = first_member + own_queries + 2 * team_lane() / team_rows;
    const int query = member < set.count ? set[member] : -1;
    const Neighbor limit = query >= 0 ? queries.limits[query] : Neighbor{-INFINITY, 0};

    // Padding comes last in a tile.
    const int rows = __syncthreads_count(static_cast<int>(threadIdx.x) < share_rows &&
                                         train.slots[first_position + threadIdx.x] >= 0);
    if (threadIdx.x == 0)
        atomicAdd(&tally->reranked_pairs, 1ULL * rows * min(block_queries, set.count - first_member));

    for (int position = first_position; position < first_position + rows; position += block_rows) {
        const int loaded_slot = train.slots[position + team_index()];
        double sums[team_pairs] = {};
        for (int column = 0; column < columns; column += strip_columns) {
            const Strip strip =
                loaded_slot >= 0 ? Point(metric, train.points, loaded_slot).strip(column) : Strip{};
            __syncthreads();
            store_strip(train_strips[team_index()], strip);
            if (position == first_position || columns > strip_columns) {
#pragma unroll 1
                for (int i = team_index(); i < block_queries; i += scan_teams) {
                    const int loaded_query = set[min(first_member + i, set.count - 1)];
                    store_strip(query_strips[i], Point(metric, queries.points, loaded_query).strip(column));
                }
            }
            __syncthreads();
            const int width = min(strip_columns, columns - column);
#pragma unroll 2
            for (int first = 0; first < width; first += team_threads) {
                double q[team_queries];
#pragma unroll
                for (int i = 0; i < team_queries; ++i)
                    q[i] = query_strips[own_queries + i][first + team_lane()];
#pragma unroll
                for (int j = 0; j < team_rows; ++j) {
                    const double x = train_strips[own_rows + j][first + team_lane()];
#pragma unroll
                    for (int i = 0; i < team_queries; ++i) {
                        sums[i * team_rows + j] = accumulate(metric, sums[i * team_rows + j], q[i], x);
                    }
                }
            }
        }
        fold<metric, team_threads / 2>(sums);

#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const double key = key_of_total(metric, sums[i]);
            if (!(key <= limit.key)) continue;
            const int slot = train.slots[position + own_rows + (2 * team_lane() + i) % team_rows];
            const Neighbor entry{key, train.row_offset + slot};
            if (query < 0 || slot < 0 || !(entry < limit) || !queries.admission.admits(query, entry.row))
                continue;
            const int64_t candidate = queries.first_candidate(query) + atomicAdd(&queries.counts[query], 1);
            queries.places[candidate] = slot;
            queries.values[candidate].key = key;
        }
    }
}

}  // namespace

void rerank(Launch launch, Space space, Queries queries, QuerySet set, Train train, int min_count,
            Tally* tally) {
    const int64_t shares =
        std::min<int64_t>(divide_up(launch.multiprocessors * 32, set.count), queries.capacity / rerank_teams);
    const dim3 grid(resident_blocks(launch, set, rerank_threads), shares);
    const int cached = std::min<int>(round_up(train.points.rows.columns, strip_columns), most_cached_columns);
    with_metric(space.certificate.metric, [&](auto metric) {
        rerank_kernel<metric()><<<grid, rerank_threads, cached * sizeof(double), launch.stream>>>(
            queries, set, train.points, min_count, cached, tally);
    });
}

void exact_scan(Launch launch, Space space, Queries queries, QuerySet set, Train train, TileSet tiles,
                Tally* tally) {
    const auto query_blocks = static_cast<int>(divide_up(set.count, block_queries));
    dim3 grid(query_blocks * tiles.count, 1);
    // Smaller shares where there are too few blocks, or a block would run for too long.
    const bool wide = train.points.rows.columns > 4096;
    while (grid.y < tile_rows / block_rows && (wide || grid.x * grid.y < 8U * launch.multiprocessors))
        grid.y *= 2;
    with_metric(space.certificate.metric, [&](auto metric) {
        scan_kernel<metric()>
            <<<grid, scan_threads, 0, launch.stream>>>(queries, set, train, tiles, query_blocks, tally);
    });
}

}  // namespace knn::cuda
