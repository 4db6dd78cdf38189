#include "backends/cuda/workspace.hpp"

#include <algorithm>

#include "scan/filter/device.hpp"

namespace knn::cuda {
namespace {

using device::candidate_capacity;

/// The sort's own copy of its keys and values, and its counters.
constexpr int64_t sort_bytes_per_row = 12;
constexpr int64_t sort_fixed_bytes = 64 * kibibyte;

template <typename... Ts>
constexpr int64_t bytes_of = (static_cast<int64_t>(sizeof(Ts)) + ...);

}  // namespace

WorkspaceSizes::WorkspaceSizes(const Shape& shape, Filter filter, const Sizes& sizes)
    : columns(shape.columns),
      k(shape.question.k),
      train_type(shape.train_type),
      query_type(shape.query_type),
      cosine(shape.question.metric == Metric::cosine),
      batch_rows(sizes.batch_rows),
      device_rows(sizes.device_rows) {
    if (filter.kernel != CudaKernel::exact)
        operand_row_bytes = Operand{nullptr, filter.type, static_cast<int>(columns)}.row_bytes();
}

Footprint WorkspaceSizes::footprint() const {
    const int64_t factors = cosine ? bytes_of<UnitFactors> : 0;
    const int64_t filter_row_bytes =
        operand_row_bytes + bytes_of<RoundedRow, float, float, float, int> + sort_bytes_per_row;
    Footprint footprint;
    footprint.host_fixed_bytes = columns * bytes_of<double>;
    footprint.device_fixed_bytes = DeviceMemory::overhead_bytes + columns * bytes_of<double> +
                                   bytes_of<Tally> + sort_fixed_bytes +
                                   2 * operand_row_bytes * query_multiple;
    footprint.device_bytes_per_query =
        columns * element_bytes(query_type) + factors + 2 * operand_row_bytes +
        bytes_of<RoundedRow, KeyMap, float, CutTerms, Neighbor, int, int, int, int> + k * bytes_of<Neighbor> +
        candidate_capacity(k) * bytes_of<int, CandidateValue>;
    // The 1 is a row's share of its tile's terms.
    footprint.device_bytes_per_row = columns * element_bytes(train_type) + factors + bytes_of<int> + 1 +
                                     (operand_row_bytes > 0 ? filter_row_bytes : 0);
    footprint.device_row_multiple = tile_rows;
    return footprint;
}

Workspace::Workspace(const WorkspaceSizes& wanted) : sizes(wanted) {
    void* locked = nullptr;
    check(cudaMallocHost(&locked, sizeof(Tally)), "allocating memory");
    host_tally.reset(static_cast<Tally*>(locked));
    memory.lay_out([this] { allocate_arrays(); });
}

void Workspace::allocate_arrays() {
    const int64_t rows = sizes.device_rows;
    const int64_t batch = sizes.batch_rows;
    const int64_t capacity = candidate_capacity(sizes.k);
    centre = memory.allocate<double>(sizes.columns);
    tally = memory.allocate<Tally>(1);

    train_rows = memory.allocate<std::byte>(rows * sizes.columns * element_bytes(sizes.train_type));
    train.points = {{train_rows, rows, sizes.columns, sizes.train_type},
                    memory.allocate<UnitFactors>(sizes.cosine ? rows : 0)};
    train.slots = memory.allocate<int>(rows);
    if (sizes.operand_row_bytes > 0) {
        train.operand.data = memory.allocate<std::byte>(rows * sizes.operand_row_bytes);
        train.rounded = memory.allocate<RoundedRow>(rows);
        train.tile_terms = memory.allocate<CutTerms>(rows / tile_rows);

        const auto prepared = static_cast<int>(std::min<int64_t>(rows, device::max_prepared_rows));
        scratch = {memory.allocate<float>(prepared), memory.allocate<float>(prepared),
                   memory.allocate<float>(prepared), memory.allocate<int>(prepared)};
        check(query_sort_bytes(prepared, scratch.sort_bytes), "starting");
        scratch.sort_bytes =
            std::max<size_t>(scratch.sort_bytes, sort_fixed_bytes + prepared * sort_bytes_per_row);
        scratch.sort_space = memory.allocate<std::byte>(static_cast<int64_t>(scratch.sort_bytes));
    }

    query_rows = memory.allocate<std::byte>(batch * sizes.columns * element_bytes(sizes.query_type));
    queries.points = {{query_rows, batch, sizes.columns, sizes.query_type},
                      memory.allocate<UnitFactors>(sizes.cosine ? batch : 0)};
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
    query_operand.data = memory.allocate<std::byte>(operand_bytes);
    retried_operand.data = memory.allocate<std::byte>(operand_bytes);
    retried = memory.allocate<int>(batch);
    hopeless = memory.allocate<int>(batch);
}

void Workspace::set_operand_type(OperandType type) {
    for (Operand* operand : {&train.operand, &query_operand, &retried_operand}) {
        *operand = {operand->data, type, static_cast<int>(sizes.columns)};
    }
}

}  // namespace knn::cuda
