// What guessed thresholds, local centres and self-joins need beside the kernels of any search.

#include "kernels/cuda/points.cuh"
#include "kernels/cuda/thresholds.cuh"

namespace knn::cuda {
namespace {

constexpr int threads = 256;

__device__ int thread_number() {
    return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
}

__global__ void find_missed_kernel(Space space, const __grid_constant__ Queries queries, int count,
                                   int* missed, StageTally* tally) {
    const int query = thread_number();
    if (query >= count || level_of_limit(space, queries, query) <= queries.thresholds[query]) return;
    missed[atomicAdd(&tally->overflows, 1)] = query;
    Neighbor* list = queries.lists + query * space.k;
    // A limit that came from the list stays, but must let that entry in again.
    Neighbor& limit = queries.limits[query];
    if (limit.row != no_neighbor().row && !(limit < list[space.k - 1])) ++limit.row;
    for (int64_t i = 0; i < space.k; ++i) list[i] = no_neighbor();
    queries.counts[query] = queries.settled_counts[query] = 0;
    set_threshold(space, queries, query, queries.rounded[query], level_of_limit(space, queries, query));
}

__global__ void send_lists_kernel(const Neighbor* from, Neighbor* to, QuerySet set, int64_t k) {
    for (int member = blockIdx.x; member < set.count; member += gridDim.x) {
        for (int64_t i = threadIdx.x; i < k; i += blockDim.x)
            to[set[member] * k + i] = from[set[member] * k + i];
    }
}

__global__ void keep_only_thresholds_kernel(const __grid_constant__ Queries queries, int count,
                                            int most_candidates, StageTally* tally) {
    const int query = thread_number();
    if (query >= count) return;
    if (isinf(queries.thresholds[query]) || queries.counts[query] > most_candidates) {
        queries.thresholds[query] = set_aside;
        atomicAdd(&tally->overflows, 1);
    }
    queries.counts[query] = queries.settled_counts[query] = 0;
}

/// A team takes a query.
__global__ void find_homes_kernel(Space space, const __grid_constant__ Queries queries, int count,
                                  int local_centres, double share, uint8_t* homes) {
    const int query = static_cast<int>(blockIdx.x) * (threads / team_threads) + team_index();
    if (query >= count) return;
    const Point point(space.certificate.metric, queries.points, query);
    const auto columns = static_cast<int>(queries.points.rows.columns);
    const Strip first_strip = point.strip(0);
    const auto squared_distance = [&](int centre, double enough) {
        double sum = 0;
        for (int first = 0; first < columns && sum < enough; first += strip_columns) {
            const Strip strip = first == 0 ? first_strip : point.strip(first);
            double partial = 0;
#pragma unroll
            for (int i = 0; i < strip_values; ++i) {
                const int column = strip_column(first, i);
                if (column >= columns) break;
                const double offset =
                    (strip.values[i] - space.centre[centre * columns + column]) * space.frame_scale;
                partial = fma(offset, offset, partial);
            }
            sum += team_total(Metric::sqeuclidean, partial);
        }
        return sum;
    };
    double nearest = share * squared_distance(0, INFINITY);
    int home = 0;
    for (int centre = 1; centre <= local_centres; ++centre) {
        const double distance = squared_distance(centre, nearest);
        if (!(distance < nearest)) continue;
        nearest = distance;
        home = centre;
    }
    if (team_lane() == 0) homes[query] = static_cast<uint8_t>(home);
}

__global__ void call_home_kernel(Space space, const __grid_constant__ Queries queries, int count,
                                 const uint8_t* homes, uint64_t centres, int* called, StageTally* tally) {
    const int query = thread_number();
    if (query >= count || (centres >> homes[query] & 1) == 0) return;
    called[atomicAdd(&tally->overflows, 1)] = query;
    set_threshold(space, queries, query, queries.rounded[query], queries.thresholds[query]);
}

/// A training row's rounding, with the margin that it has as a query.
__device__ RoundedRow as_query(const Queries& all, const Train& train, int position) {
    RoundedRow rounded = train.rounded[position];
    rounded.margin = all.rounded[train.slots[position]].margin;
    return rounded;
}

__global__ void aim_band_kernel(Space space, const __grid_constant__ Band band,
                                const __grid_constant__ Queries all, const __grid_constant__ Train train) {
    const int member = thread_number();
    if (member >= band.count) return;
    const int position = band.first + member;
    float& threshold = all.thresholds[train.slots[position]];
    // No filter lets a spare row through, so it has been offered nothing.
    if (train.is_spare(position)) threshold = set_aside;
    band.queries.terms[member] = terms_under(space, as_query(all, train, position), threshold);
    band.queries.counts[member] = 0;
}

__device__ void offer(const Queries& all, const Train& train, int query, int slot, LevelBounds bounds) {
    if (bounds.lower > all.thresholds[query] || !all.admission.admits(query, train.row_offset + slot)) return;
    const int index = atomicAdd(&all.counts[query], 1);
    if (index >= all.capacity) return;
    all.places[all.first_candidate(query) + index] = slot;
    all.values[all.first_candidate(query) + index].bounds = {bounds.lower, fminf(bounds.upper, INFINITY)};
}

/// A warp takes one of the band's rows.
__global__ void offer_hits_kernel(Space space, const __grid_constant__ Band band,
                                  const __grid_constant__ Queries all, const __grid_constant__ Train train,
                                  StageTally* tally) {
    const int member = thread_number() / 32;
    if (member >= band.count) return;
    const int count = band.queries.counts[member];
    const int own = train.slots[band.first + member];
    if (all.thresholds[own] == set_aside) return;
    if (count > band.queries.capacity) {
        if (threadIdx.x % 32 == 0) atomicAdd(&tally->overflows, 1);
        return;
    }
    const RoundedRow rounded = as_query(all, train, band.first + member);
    for (auto i = static_cast<int>(threadIdx.x % 32); i < count; i += 32) {
        const int64_t hit = band.queries.first_candidate(member) + i;
        const int position = band.queries.places[hit];
        const int other = train.slots[position];
        if (other < 0) continue;
        const LevelBounds bounds = score_bounds(space.certificate, rounded, train.rounded[position],
                                                band.queries.values[hit].accumulator);
        offer(all, train, own, other, bounds);
        if (position >= band.first + band.count) offer(all, train, other, own, bounds);
    }
}

}  // namespace

void find_missed(Launch launch, Space space, Queries queries, int count, int* missed, Tally* tally) {
    find_missed_kernel<<<divide_up(count, threads), threads, 0, launch.stream>>>(space, queries, count,
                                                                                 missed, &tally->stage);
}

void send_lists(Launch launch, Space space, Queries queries, QuerySet set, Neighbor* lists) {
    send_lists_kernel<<<resident_blocks(launch, set, 64), 64, 0, launch.stream>>>(queries.lists, lists, set,
                                                                                  space.k);
}

void keep_only_thresholds(Launch launch, Queries queries, int count, int most_candidates, Tally* tally) {
    keep_only_thresholds_kernel<<<divide_up(count, threads), threads, 0, launch.stream>>>(
        queries, count, most_candidates, &tally->stage);
}

void find_homes(Launch launch, Space space, Queries queries, int count, int local_centres, double share,
                uint8_t* homes) {
    find_homes_kernel<<<divide_up(count, threads / team_threads), threads, 0, launch.stream>>>(
        space, queries, count, local_centres, share, homes);
}

void call_home(Launch launch, Space space, Queries queries, int count, const uint8_t* homes, uint64_t centres,
               int* called, Tally* tally) {
    call_home_kernel<<<divide_up(count, threads), threads, 0, launch.stream>>>(
        space, queries, count, homes, centres, called, &tally->stage);
}

void aim_band(Launch launch, Space space, Band band, Queries all, Train train) {
    aim_band_kernel<<<divide_up(band.count, threads), threads, 0, launch.stream>>>(space, band, all, train);
}

void offer_hits(Launch launch, Space space, Band band, Queries all, Train train, Tally* tally) {
    offer_hits_kernel<<<divide_up(band.count, threads / 32), threads, 0, launch.stream>>>(
        space, band, all, train, &tally->stage);
}

}  // namespace knn::cuda
