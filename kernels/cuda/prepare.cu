// Turns stored rows into a filter's operands: measure each row, sort training rows by length, round.

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "core/validate.hpp"
#include "kernels/cuda/kernels.hpp"
#include "kernels/cuda/points.cuh"

namespace knn::cuda {
namespace {

constexpr int threads = 512;
constexpr int teams = threads / team_threads;

/// Takes a point to frame coordinates.
struct Framing {
    const double* centre;  ///< null for an inner-product query
    double scale;

    [[nodiscard]] __device__ Strip apply(const Point& point, int first_column, int columns) const {
        Strip strip = point.strip(first_column);
#pragma unroll
        for (int i = 0; i < strip_values; ++i) {
            const int column = strip_column(first_column, i);
            if (centre != nullptr && column < columns) strip.values[i] -= centre[column];
            strip.values[i] *= scale;
        }
        return strip;
    }
};

__device__ Framing query_framing(const Space& space, KeyMap map) {
    if (space.certificate.is_inner_product()) return {nullptr, map.query_scale};
    return {space.centre, space.frame_scale};
}

struct Inspection {
    bool valid;
    double largest;
};

/// Checks a stored row and, under cosine, records its unit factors for the whole team to read.
__device__ Inspection inspect(Metric metric, const Points& points, int index) {
    double largest = 0;
    for (int column = 0; column < points.rows.columns; column += strip_columns) {
        for (const double value : load_stored_strip(points.rows, index, column).values) {
            largest = fmax(largest, is_valid_value(value) ? fabs(value) : INFINITY);
        }
    }
    largest = team_total(Metric::chebyshev, largest);
    if (metric != Metric::cosine) return {is_valid_value(largest), largest};

    const double scale = unit_scale(largest);
    double squares = 0;
    for (int column = 0; column < points.rows.columns; column += strip_columns) {
        for (const double value : load_stored_strip(points.rows, index, column).values) {
            squares = accumulate(Metric::inner_product, squares, value * scale, value * scale);
        }
    }
    const UnitFactors factors{scale, sqrt(team_total(Metric::inner_product, squares))};
    if (team_lane() == 0) points.unit_factors[index] = factors;
    __syncwarp(0xffffU << (threadIdx.x & team_threads));
    return {is_valid_value(largest) && largest > 0, largest};
}

struct Extent {
    float peak;  ///< the largest frame coordinate; infinite for a row that must be rounded to zeros
    float length;
};

__device__ Extent measure_extent(const Point& point, Framing framing, int columns, bool valid) {
    double peak = 0;
    double squares = 0;
    for (int column = 0; column < columns; column += strip_columns) {
        for (const double value : framing.apply(point, column, columns).values) {
            peak = fmax(peak, fabs(value));
            squares = fma(value, value, squares);
        }
    }
    peak = team_total(Metric::chebyshev, peak);
    squares = team_total(Metric::sqeuclidean, squares);
    if (!valid || !(peak <= max_coordinate)) return {INFINITY, INFINITY};
    return {static_cast<float>(peak), static_cast<float>(sqrt(squares))};
}

/// The scale that makes good use of the type's range for coordinates up to `peak`.
__device__ float choose_scale(OperandType type, float peak, float min_scale) {
    if (type == OperandType::float32 || type == OperandType::bits) return 1;
    if (type == OperandType::int8) return fmaxf(peak / 128, min_scale);
    int exponent = 0;
    frexpf(peak, &exponent);
    return fmaxf(ldexpf(1, exponent - 14), min_scale);
}

/// Stores one rounded number, and returns it.
__device__ float store_rounded(const Operand& operand, int row, int column, float value) {
    std::byte* to = operand.at(row, column * operand_element_bytes(operand.type));
    if (operand.type == OperandType::float32) return *reinterpret_cast<float*>(to) = value;
    if (operand.type == OperandType::bits)
        return *reinterpret_cast<uint8_t*>(to) = static_cast<uint8_t>(value);
    if (operand.type == OperandType::int8) {
        const float rounded = fminf(fmaxf(rintf(value), -128), 127);
        *reinterpret_cast<int8_t*>(to) = static_cast<int8_t>(rounded);
        return rounded;
    }
    // Without subnormals, the error model need not say how tensor cores treat them.
    const __half rounded = __float2half_rn(fabsf(value) < 0x1p-14F ? 0 : value);
    *reinterpret_cast<__half*>(to) = rounded;
    return __half2float(rounded);
}

__device__ void store_zeros(const Operand& operand, int row) {
    for (int byte = team_lane() * 16; byte < operand.row_bytes(); byte += team_threads * 16) {
        *reinterpret_cast<int4*>(operand.at(row, byte)) = {};
    }
}

__device__ RoundedRow round_row(Metric metric, const Point& point, Framing framing, float peak, float scale,
                                const Operand& operand, int row) {
    const auto padded_columns = static_cast<int>(operand.row_bytes() / operand_element_bytes(operand.type));
    const float inverse_scale = 1 / scale;
    RoundingMeter meter;
    for (int first = 0; first < padded_columns; first += strip_columns) {
        const Strip strip = framing.apply(point, first, operand.columns);
#pragma unroll
        for (int i = 0; i < strip_values; ++i) {
            if (strip_column(first, i) >= padded_columns) break;
            const float wanted = isinf(peak) ? 0 : static_cast<float>(strip.values[i]) * inverse_scale;
            const float stored = store_rounded(operand, row, strip_column(first, i), wanted);
            meter.add(metric, strip.values[i], static_cast<double>(stored) * scale);
        }
    }
    for (int width = team_threads / 2; width > 0; width /= 2) {
        meter.merge(metric, {team_exchange(meter.lost, width), team_exchange(meter.squared_norm, width)});
    }
    return meter.finish(metric, scale);
}

__global__ void __launch_bounds__(threads, 2)
    measure_train_kernel(Space space, const __grid_constant__ Train train, int first_slot, int rows,
                         PrepareScratch scratch, Tally* tally) {
    const int i = static_cast<int>(blockIdx.x) * teams + team_index();
    const int slot = first_slot + i;
    if (team_lane() == 0) train.slots[slot] = i < rows ? slot : -1;
    if (i >= rows) return;

    const Metric metric = space.certificate.metric;
    const bool valid = inspect(metric, train.points, slot).valid;
    if (!valid && team_lane() == 0) atomicMin(&tally->first_invalid_train_row, train.row_offset + slot);
    if (train.operand.data == nullptr) return;

    const Extent extent = measure_extent({metric, train.points, slot}, {space.centre, space.frame_scale},
                                         train.operand.columns, valid);
    if (team_lane() != 0) return;
    scratch.peaks[i] = extent.peak;
    scratch.lengths[i] = extent.length;
    scratch.unsorted_slots[i] = slot;
}

/// A block rounds one tile.
__global__ void __launch_bounds__(threads, 2)
    round_train_kernel(Space space, const __grid_constant__ Train train, int first_slot, float min_scale,
                       const float* peaks) {
    __shared__ TileRepeats tile;
    __shared__ int peak_bits;  // positive floats order as their bits do
    __shared__ CutTerms team_terms[teams];
    const int first_position = first_slot + static_cast<int>(blockIdx.x) * tile_rows;
    if (threadIdx.x == 0) {
        peak_bits = 0;
        tile = {INT_MAX, 0};
    }
    __syncthreads();
    if (threadIdx.x < tile_rows) {
        const int slot = train.slots[first_position + threadIdx.x];
        if (slot >= 0 && !isinf(peaks[slot - first_slot]))
            atomicMax(&peak_bits, __float_as_int(peaks[slot - first_slot]));
        // Until now it has held where the row's run of equal ones begins.
        int& repeats = train.repeats[first_position + threadIdx.x];
        repeats = slot < 0 ? 0 : first_position + static_cast<int>(threadIdx.x) - repeats;
        if (slot >= 0) atomicMin(&tile.fewest, repeats);
        if (repeats > 0) atomicMax(&tile.most, repeats);
    }
    __syncthreads();
    const float scale = choose_scale(train.operand.type, __int_as_float(peak_bits), min_scale);

    const Metric metric = space.certificate.metric;
    CutTerms terms{INFINITY, 0, 0, 1 / scale};
    for (int position = first_position + team_index(); position < first_position + tile_rows;
         position += teams) {
        const int slot = train.slots[position];
        if (slot < 0) {
            store_zeros(train.operand, position);
            continue;
        }
        const RoundedRow rounded =
            round_row(metric, {metric, train.points, slot}, {space.centre, space.frame_scale},
                      peaks[slot - first_slot], scale, train.operand, position);
        if (team_lane() == 0) train.rounded[position] = rounded;
        terms = weakest_terms(terms, train_cut_terms(space.certificate, rounded));
    }
    if (team_lane() == 0) team_terms[team_index()] = terms;
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (const CutTerms& other : team_terms) terms = weakest_terms(terms, other);
    train.tile_terms[first_position / tile_rows] = terms;
    train.tile_repeats[first_position / tile_rows] = tile;
}

/// A team prepares one query.
__global__ void __launch_bounds__(threads, 2)
    prepare_queries_kernel(Space space, const __grid_constant__ Queries queries, Operand operand, int first,
                           int end, float min_scale, Tally* tally) {
    const int query = first + static_cast<int>(blockIdx.x) * teams + team_index();
    const bool filtered = operand.data != nullptr;
    if (query >= end) {
        if (filtered) store_zeros(operand, query);
        return;
    }
    const Metric metric = space.certificate.metric;
    const Inspection inspection = inspect(metric, queries.points, query);
    if (!inspection.valid && team_lane() == 0)
        atomicMin(&tally->first_invalid_query, static_cast<long long>(query));

    const Point point(metric, queries.points, query);
    KeyMap map;
    double shift_magnitude = 0;
    RoundedRow rounded{0, INFINITY, 1, 0};
    if (filtered && metric == Metric::inner_product) {
        for (int column = 0; column < operand.columns; column += strip_columns) {
            const Strip strip = point.strip(column);
#pragma unroll
            for (int i = 0; i < strip_values; ++i) {
                if (strip_column(column, i) >= operand.columns) break;
                const double product = strip.values[i] * space.centre[strip_column(column, i)];
                map.shift += product;
                shift_magnitude += fabs(product);
            }
        }
        map = {space.shares_scale ? space.frame_scale : unit_scale(inspection.largest),
               team_total(metric, map.shift)};
        shift_magnitude = team_total(metric, shift_magnitude);
    }
    if (filtered) {
        const Framing framing = query_framing(space, map);
        const float peak = measure_extent(point, framing, operand.columns, inspection.valid).peak;
        const float scale = choose_scale(operand.type, isinf(peak) ? 0 : peak, min_scale);
        rounded = round_row(metric, point, framing, peak, scale, operand, query);
        rounded.margin = key_margin(metric, operand.columns, space.frame_scale, map, shift_magnitude) +
                         space.feigned_doubt;
    }
    if (team_lane() != 0) return;
    queries.rounded[query] = rounded;
    queries.key_maps[query] = map;
}

__global__ void __launch_bounds__(threads) gather_kernel(Operand all, QuerySet set, Operand gathered) {
    const int member = static_cast<int>(blockIdx.x) * teams + team_index();
    if (member >= set.count) return store_zeros(gathered, member);
    for (int byte = team_lane() * 16; byte < all.row_bytes(); byte += team_threads * 16) {
        *reinterpret_cast<int4*>(gathered.at(member, byte)) =
            *reinterpret_cast<const int4*>(all.at(set[member], byte));
    }
}

int blocks_for(int rows, int multiple) {
    static_assert(tile_rows % teams == 0 && query_multiple % teams == 0);
    return static_cast<int>(round_up(rows, multiple) / teams);
}

cudaError_t sort_slots(PrepareScratch& scratch, const float* keys, int* sorted_slots, int rows,
                       cudaStream_t stream) {
    return cub::DeviceRadixSort::SortPairs(scratch.sort_space, scratch.sort_bytes, keys,
                                           scratch.sorted_lengths, scratch.unsorted_slots, sorted_slots, rows,
                                           0, 32, stream);
}

/// By the whole warp.
template <typename Word>
__device__ bool are_equal(const std::byte* a, const std::byte* b, int64_t bytes) {
    for (int64_t first = 0; first < bytes; first += 32 * sizeof(Word)) {
        const int64_t at = first + threadIdx.x % 32 * sizeof(Word);
        const bool differ =
            at < bytes && *reinterpret_cast<const Word*>(a + at) != *reinterpret_cast<const Word*>(b + at);
        if (__any_sync(~0U, differ)) return false;
    }
    return true;
}

/// Puts in Train::repeats a row's position if it begins a run of equal rows, else 0. The sort has brought
/// equal rows together, unless another of the same length lies between them.
__global__ void mark_runs_kernel(Train train, int first_position, int rows, const float* sorted_keys) {
    const auto i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    const int* slots = train.slots + first_position;
    const bool is_suspect = i > 0 && i < rows &&
                            __float_as_int(sorted_keys[i]) == __float_as_int(sorted_keys[i - 1]) &&
                            slots[i - 1] < slots[i];
    const RowsView& stored = train.points.rows;
    bool is_repeat = false;
    for (unsigned suspects = __ballot_sync(~0U, is_suspect); suspects != 0; suspects &= suspects - 1) {
        const int j = i / 32 * 32 + __ffs(static_cast<int>(suspects)) - 1;
        const auto compare = stored.row_bytes() % 4 == 0 ? are_equal<uint32_t> : are_equal<uint8_t>;
        const bool is_equal = compare(stored.row(slots[j - 1]), stored.row(slots[j]), stored.row_bytes());
        if (j == i) is_repeat = is_equal;
    }
    if (i < rows) train.repeats[first_position + i] = is_repeat ? 0 : first_position + i;
}

struct Greater {
    __device__ int operator()(int a, int b) const { return max(a, b); }
};

/// Orders measured rows by `scratch.lengths`, and rounds them.
cudaError_t sort_and_round(cudaStream_t stream, const Space& space, const Train& train, int first_slot,
                           int rows, float min_scale, PrepareScratch scratch) {
    const auto tiles = static_cast<int>(divide_up(rows, tile_rows));
    cudaError_t status = sort_slots(scratch, scratch.lengths, train.slots + first_slot, rows, stream);
    if (status != cudaSuccess) return status;
    mark_runs_kernel<<<tiles, tile_rows, 0, stream>>>(train, first_slot, rows, scratch.sorted_lengths);
    int* runs = train.repeats + first_slot;
    status = cub::DeviceScan::InclusiveScan(scratch.sort_space, scratch.sort_bytes, runs, runs, Greater{},
                                            rows, stream);
    if (status != cudaSuccess) return status;
    round_train_kernel<<<tiles, threads, 0, stream>>>(space, train, first_slot, min_scale, scratch.peaks);
    return cudaSuccess;
}

/// Puts each row's band in the top bits of its length. `slots` are in the order of rising thresholds.
__global__ void band_lengths_kernel(const int* slots, int rows, int band_rows, float* lengths) {
    const auto i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
    if (i >= rows) return;
    static_assert(device::most_bands < 127, "the result must be a positive number");
    float& length = lengths[slots[i]];
    length = __int_as_float((rows - 1 - i) / band_rows << 24 | __float_as_int(length) >> 7);
}

__global__ void place_groups_kernel(Train train, const int32_t* by_slot, int first) {
    const auto position = static_cast<int>(first + blockIdx.x * blockDim.x + threadIdx.x);
    const int slot = train.slots[position];
    train.groups[position] = slot >= 0 ? by_slot[slot] : 0;
}

}  // namespace

cudaError_t query_sort_bytes(int rows, size_t& bytes) {
    PrepareScratch scratch;
    const cudaError_t status = sort_slots(scratch, nullptr, nullptr, rows, nullptr);
    bytes = scratch.sort_bytes;
    return status;
}

cudaError_t prepare_train(Launch launch, Space space, Train train, int first_slot, int rows, float min_scale,
                          PrepareScratch scratch, Tally* tally) {
    measure_train_kernel<<<blocks_for(rows, tile_rows), threads, 0, launch.stream>>>(space, train, first_slot,
                                                                                     rows, scratch, tally);
    if (train.operand.data == nullptr) return cudaSuccess;
    return sort_and_round(launch.stream, space, train, first_slot, rows, min_scale, scratch);
}

cudaError_t prepare_in_bands(Launch launch, Space space, Train train, int rows, int band_rows,
                             const float* thresholds, float min_scale, PrepareScratch scratch) {
    const cudaError_t status = sort_slots(scratch, thresholds, train.slots, rows, launch.stream);
    if (status != cudaSuccess) return status;
    band_lengths_kernel<<<divide_up(rows, threads), threads, 0, launch.stream>>>(train.slots, rows, band_rows,
                                                                                 scratch.lengths);
    return sort_and_round(launch.stream, space, train, 0, rows, min_scale, scratch);
}

void prepare_queries(Launch launch, Space space, Queries queries, Operand operand, QuerySet set,
                     float min_scale, Tally* tally) {
    prepare_queries_kernel<<<blocks_for(set.count, query_multiple), threads, 0, launch.stream>>>(
        space, queries, operand, set.first, set.first + set.count, min_scale, tally);
}

void place_groups(Launch launch, Train train, const int32_t* by_slot, int first, int count) {
    place_groups_kernel<<<count / tile_rows, tile_rows, 0, launch.stream>>>(train, by_slot, first);
}

void gather_queries(Launch launch, Operand all, QuerySet set, Operand gathered) {
    gather_kernel<<<blocks_for(set.count, query_multiple), threads, 0, launch.stream>>>(all, set, gathered);
}

}  // namespace knn::cuda
