#include "index/sizing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/buffer.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

/// Resident rows leave at least this share of each budget to queries.
constexpr double least_query_share = 1.0 / 8;
/// A chunk takes at most one part in so many of the memory.
constexpr int64_t chunk_parts = 32;

double product(int64_t count, int64_t bytes) {
    return static_cast<double>(count) * static_cast<double>(bytes);
}

}  // namespace

Sizing::Sizing(const Footprint& footprint, Shape shape, const Budget& budget,
               std::optional<int64_t> chunk_rows)
    : footprint_(footprint),
      shape_(std::move(shape)),
      budget_(budget),
      chunk_rows_(chunk_rows),
      row_bytes_(shape_.columns * element_bytes(shape_.train_type)) {}

Sizing::Bytes Sizing::for_rows(const Holding& holding) const {
    const Sizes& sizes = holding.sizes;
    const int64_t read_rows = holding.cached ? holding.part.size() : holding.ring_chunks * sizes.chunk_rows;
    const int64_t prepared_rows =
        sizes.resident && !holds_rows() ? round_up(holding.part.size(), sizes.chunk_rows) : sizes.chunk_rows;
    return {product(1, footprint_.host_fixed_bytes) + product(read_rows + holding.sample_rows, row_bytes_) +
                product(prepared_rows, footprint_.host_bytes_per_chunk_row) +
                product(sizes.device_rows, footprint_.host_bytes_per_row),
            product(1, footprint_.device_fixed_bytes) +
                product(sizes.device_rows, footprint_.device_bytes_per_row)};
}

Sizing::Bytes Sizing::for_query() const {
    // Two batches and their lists are on their way at once, in whichever memory the caller's arrays are.
    const double staged = product(2 * shape_.columns, element_bytes(shape_.query_type)) +
                          product(shape_.question.k, 2 * bytes_of<Neighbor>);
    return {staged + product(1, footprint_.host_bytes_per_query),
            has_device() ? staged + product(1, footprint_.device_bytes_per_query) : 0};
}

int64_t Sizing::fitting(Bytes used, Bytes each, double share) const {
    double count = 0x1p40;
    if (each.host > 0)
        count = std::min(count, share * (product(1, budget_.memory_bytes) - used.host) / each.host);
    if (each.device > 0)
        count = std::min(count, share * (product(1, budget_.device_bytes) - used.device) / each.device);
    return static_cast<int64_t>(std::max(count, 0.0));
}

Holding Sizing::holding(int64_t rows, int64_t capacity, bool in_place, bool wants_residence) const {
    const int64_t multiple = footprint_.device_row_multiple;
    const int64_t share_bytes = budget_.memory_bytes / chunk_parts;
    const int64_t chunk_rows =
        chunk_rows_ ? std::min(*chunk_rows_, capacity)
                    : std::clamp<int64_t>(share_bytes / (row_bytes_ + footprint_.host_bytes_per_chunk_row), 1,
                                          std::min(footprint_.preferred_chunk_rows, capacity));
    Holding streamed{
        .part = {0, capacity},
        .sizes = {.chunk_rows = chunk_rows, .device_rows = holds_rows() ? 2 * multiple : 0},
        .ring_chunks = in_place ? 0 : std::min(most_ring_chunks, divide_up(capacity, chunk_rows)),
        .sample_rows = sample_rows_within(share_bytes, row_bytes_, rows),
        .reader_threads = budget_.threads,
        .in_place = in_place};
    const int64_t all_rows = holds_rows() ? std::max(round_up(capacity, multiple), 2 * multiple) : 0;

    Holding resident = streamed;
    resident.sizes.resident = true;
    resident.sizes.device_rows = all_rows;
    resident.cached = !holds_rows() && !in_place;
    if (resident.cached) resident.ring_chunks = 0;
    if (wants_residence && fitting({}, for_rows(resident), 1 - least_query_share) > 0 &&
        most_batch_rows(resident) > 0)
        return resident;

    if (holds_rows()) {
        // Trees are built for every batch and descended by every query, so they want as much room as the
        // batch.
        const Bytes row{product(1, footprint_.host_bytes_per_row),
                        product(1, footprint_.device_bytes_per_row)};
        Bytes used = for_rows(streamed);
        used.host += for_query().host;
        used.device += for_query().device;
        const int64_t more = fitting(used, row, shape_.method == Method::tree ? 0.5 : least_query_share);
        streamed.sizes.device_rows = std::min(all_rows, (2 + more / multiple) * multiple);
    }
    return streamed;
}

Holding Sizing::with_wider_ring(Holding holding, int64_t queries) const {
    if (holding.sizes.resident || !has_device() || shape_.method == Method::tree ||
        most_batch_rows(holding) == 0)
        return holding;
    const int64_t multiple = footprint_.device_row_multiple;
    const Bytes row{product(1, footprint_.host_bytes_per_row), product(1, footprint_.device_bytes_per_row)};
    const Bytes used = for_rows(holding);
    const auto batch = static_cast<double>(batch_rows(holding, queries) + 1);
    const Bytes with_batch{used.host + batch * for_query().host, used.device + batch * for_query().device};
    const int64_t more = std::min(fitting(with_batch, row, 1),
                                  fitting(used, row, (0.5 - least_query_share) / (1 - least_query_share)));
    int64_t& rows = holding.sizes.device_rows;
    rows =
        std::min(rows + more / multiple * multiple, std::max(rows, round_up(holding.part.size(), multiple)));
    return holding;
}

int64_t Sizing::most_batch_rows(const Holding& holding) const {
    return fitting(for_rows(holding), for_query(), 1);
}

void Sizing::check(const Holding& holding) const {
    if (most_batch_rows(holding) > 0) return;
    // With a larger budget, chunks and the sample grow to take up to a quarter of it.
    const double host = (for_rows(holding).host + for_query().host) * 4 / 3;
    const bool is_host = fitting(for_rows(holding), {.host = for_query().host}, 1) == 0;
    throw InputError(fmt::format("{} of {} is too small for k={} and {} columns. Give at least {:.0f} bytes.",
                                 is_host ? "--memory" : "--device-memory",
                                 format_bytes(is_host ? budget_.memory_bytes : budget_.device_bytes),
                                 shape_.question.k, shape_.columns,
                                 std::ceil(is_host ? host : for_rows(holding).device + for_query().device)));
}

int64_t Sizing::batch_rows(const Holding& holding, int64_t queries) const {
    const bool are_passes_free = holding.sizes.resident || (holding.in_place && !holds_rows());
    const int64_t wanted = std::min(queries, are_passes_free ? footprint_.preferred_batch_rows : queries);
    const int64_t most = most_batch_rows(holding);
    return wanted <= most ? wanted : divide_up(queries, divide_up(queries, most));
}

}  // namespace knn
