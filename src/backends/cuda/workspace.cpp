#include "backends/cuda/workspace.hpp"

#include <algorithm>

#include "scan/filter/device.hpp"

namespace knn::cuda {
namespace {

using device::candidate_capacity;

/// The sort's own copy of its keys and values, and its counters.
constexpr int64_t sort_bytes_per_row = 12;
constexpr int64_t sort_fixed_bytes = 64 * kibibyte;

constexpr int64_t centres = 1 + most_local_centres;

template <typename... Ts>
constexpr int64_t bytes_of = (static_cast<int64_t>(sizeof(Ts)) + ...);

}  // namespace

SideSizes::SideSizes(Side side, const Shape& shape, Filter filter, int64_t count)
    : rows(count),
      columns(shape.columns),
      type(side == Side::train ? shape.train_type : shape.query_type),
      cosine(shape.question.metric == Metric::cosine),
      k(side == Side::train ? 0 : shape.question.k) {
    if (filter.kernel != CudaKernel::exact)
        operand_row_bytes = Operand{nullptr, filter.type, static_cast<int>(columns)}.row_bytes();
}

Footprint memory_footprint(const Shape& shape, Filter filter) {
    const SideSizes train(Side::train, shape, filter, 0);
    const SideSizes batch(Side::query, shape, filter, 0);
    const int64_t factors = train.cosine ? bytes_of<UnitFactors> : 0;
    const int64_t operand_bytes = train.operand_row_bytes;
    const int64_t filter_row_bytes =
        operand_bytes + bytes_of<RoundedRow, float, float, float, int, int> + sort_bytes_per_row;
    Footprint footprint;
    footprint.host_fixed_bytes = shape.columns * bytes_of<double>;
    footprint.device_fixed_bytes = DeviceMemory::overhead_bytes + centres * shape.columns * bytes_of<double> +
                                   bytes_of<Tally> + sort_fixed_bytes + 2 * operand_bytes * query_multiple;
    footprint.device_bytes_per_query =
        batch.stored_row_bytes() + factors + 2 * operand_bytes +
        bytes_of<RoundedRow, KeyMap, float, CutTerms, Neighbor, int, int, int, int, int, int32_t, uint8_t> +
        batch.k * bytes_of<Neighbor> + candidate_capacity(batch.k) * bytes_of<int, CandidateValue>;
    // The 1 is a row's share of its tile's terms.
    footprint.device_bytes_per_row = train.stored_row_bytes() + factors + bytes_of<int, int32_t, int32_t> +
                                     1 + (operand_bytes > 0 ? filter_row_bytes : 0);
    footprint.device_row_multiple = tile_rows;
    return footprint;
}

HeldRows::HeldRows(const SideSizes& wanted) : sizes(wanted) {
    memory.lay_out([this] { allocate_arrays(); });
}

void HeldRows::allocate_arrays() {
    const int64_t rows = sizes.rows;
    centre = memory.allocate<double>(centres * sizes.columns);
    stored = memory.allocate<std::byte>(rows * sizes.stored_row_bytes());
    train.points = {{stored, rows, sizes.columns, sizes.type},
                    memory.allocate<UnitFactors>(sizes.cosine ? rows : 0)};
    train.slots = memory.allocate<int>(rows);
    train.groups = memory.allocate<int32_t>(rows);
    groups = memory.allocate<int32_t>(rows);
    if (sizes.operand_row_bytes > 0) {
        train.operand.data = memory.allocate<std::byte>(rows * sizes.operand_row_bytes);
        train.rounded = memory.allocate<RoundedRow>(rows);
        train.tile_terms = memory.allocate<CutTerms>(rows / tile_rows);
        train.repeats = memory.allocate<int>(rows);
        train.tile_repeats = memory.allocate<TileRepeats>(rows / tile_rows);

        const auto prepared = static_cast<int>(std::min<int64_t>(rows, device::max_prepared_rows));
        scratch = {memory.allocate<float>(prepared), memory.allocate<float>(prepared),
                   memory.allocate<float>(prepared), memory.allocate<int>(prepared)};
        check(query_sort_bytes(prepared, scratch.sort_bytes), "starting");
        scratch.sort_bytes =
            std::max<size_t>(scratch.sort_bytes, sort_fixed_bytes + prepared * sort_bytes_per_row);
        scratch.sort_space = memory.allocate<std::byte>(static_cast<int64_t>(scratch.sort_bytes));
    }
}

Workspace::Workspace(const SideSizes& wanted) : sizes(wanted) {
    void* locked = nullptr;
    check(cudaMallocHost(&locked, 2 * sizeof(Tally)), "allocating memory");
    host_tallies.reset(static_cast<Tally*>(locked));
    host_tallies[1] = {};
    memory.lay_out([this] { allocate_arrays(); });
}

void Workspace::allocate_arrays() {
    const int64_t batch = sizes.rows;
    const int64_t capacity = candidate_capacity(sizes.k);
    tally = memory.allocate<Tally>(1);
    stored = memory.allocate<std::byte>(batch * sizes.stored_row_bytes());
    queries.points = {{stored, batch, sizes.columns, sizes.type},
                      memory.allocate<UnitFactors>(sizes.cosine ? batch : 0)};
    groups = memory.allocate<int32_t>(batch);
    queries.rounded = memory.allocate<RoundedRow>(batch);
    queries.key_maps = memory.allocate<KeyMap>(batch);
    queries.thresholds = memory.allocate<float>(batch);
    queries.terms = memory.allocate<CutTerms>(batch);
    queries.limits = memory.allocate<Neighbor>(batch);
    queries.lists = memory.allocate<Neighbor>(batch * sizes.k);
    queries.capacity = static_cast<int>(capacity);
    queries.counts = memory.allocate<int>(batch);
    queries.settled_counts = memory.allocate<int>(batch);
    queries.places = memory.allocate<int>(batch * capacity);
    queries.values = memory.allocate<CandidateValue>(batch * capacity);

    const int64_t operand_bytes = round_up(batch, query_multiple) * sizes.operand_row_bytes;
    operand.data = memory.allocate<std::byte>(operand_bytes);
    retried_operand.data = memory.allocate<std::byte>(operand_bytes);
    retried = memory.allocate<int>(batch);
    hopeless = memory.allocate<int>(batch);
    missed = memory.allocate<int>(batch);
    homes = memory.allocate<uint8_t>(batch);
}

}  // namespace knn::cuda
