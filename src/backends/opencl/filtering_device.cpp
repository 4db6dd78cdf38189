#include "backends/opencl/filtering_device.hpp"

#include <new>
#include <numeric>

namespace knn::opencl {
namespace {

using device::tile_rows;

/// Beyond this the error bound is too wide to drop much, and a tile too slow for one launch.
constexpr int64_t max_filtered_columns = 65536;
/// Up to here differences cost little more than products, and tell near neighbours apart far better.
constexpr int64_t few_columns = 12;
/// Each pair has a fixed cost too, so fewer columns are no quicker.
constexpr int64_t least_costed_columns = 16;

struct BufferSize {
    int64_t fixed = 0;
    int64_t per_query = 0;
    int64_t per_row = 0;
};

std::array<BufferSize, buffer_count> buffer_sizes(const Shape& shape, int operand_columns, bool has_float64) {
    std::array<BufferSize, buffer_count> sizes{};
    const auto of = [&](Buffer buffer) -> BufferSize& { return sizes.at(static_cast<size_t>(buffer)); };
    const int64_t operand_bytes = int64_t{operand_columns} * 4;
    const int64_t capacity = device::candidate_capacity(shape.question.k);
    of(Buffer::tally).fixed = sizeof(KernelTally);
    of(Buffer::train_operand).per_row = operand_bytes;
    of(Buffer::train_rounded).per_row = of(Buffer::query_rounded).per_query = sizeof(RoundedRow);
    of(Buffer::train_terms).per_row = of(Buffer::query_terms).per_query = sizeof(CutTerms);
    of(Buffer::query_operand) = {tile_rows * operand_bytes, operand_bytes};  // in whole tiles
    of(Buffer::thresholds).per_query = of(Buffer::counts).per_query = of(Buffer::settled_counts).per_query =
        4;
    of(Buffer::places).per_query = capacity * 4;
    of(Buffer::values).per_query = capacity * 8;
    of(Buffer::rosters).per_query = 3 * sizeof(int);
    of(Buffer::train_groups).per_row = of(Buffer::query_groups).per_query = sizeof(int32_t);
    if (!has_float64) return sizes;

    of(Buffer::centre).fixed = round_up(shape.columns, distance_lanes) * 8;
    of(Buffer::train_rows).per_row = shape.columns * element_bytes(shape.train_type);
    of(Buffer::train_copies).per_row = sizeof(int32_t);
    of(Buffer::query_rows).per_query = shape.columns * element_bytes(shape.query_type);
    if (shape.question.metric == Metric::cosine)
        of(Buffer::train_factors).per_row = of(Buffer::query_factors).per_query = sizeof(UnitFactors);
    of(Buffer::key_maps).per_query = sizeof(KeyMap);
    of(Buffer::limits).per_query = sizeof(Neighbor);
    of(Buffer::lists).per_query = shape.question.k * int64_t{sizeof(Neighbor)};
    return sizes;
}

Certificate choose_certificate(const Shape& shape) {
    const Metric metric = shape.question.metric;
    Certificate certificate{metric, Score::negated_difference,
                            metric == Metric::hamming ? 0 : float32_error(shape.columns)};
    if (certificate.is_inner_product() || (certificate.is_squared() && shape.columns > few_columns))
        certificate.score = Score::dot;
    return certificate;
}

Kernel filter_kernel(Certificate certificate) {
    if (certificate.score == Score::dot) return Kernel::filter_products;
    if (certificate.is_squared()) return Kernel::filter_squares;
    if (certificate.metric == Metric::hamming) return Kernel::filter_bits;
    return certificate.metric == Metric::manhattan ? Kernel::filter_magnitudes : Kernel::filter_largest;
}

double costed_columns(const Shape& shape) {
    return static_cast<double>(std::max(shape.columns, least_costed_columns));
}

}  // namespace

double FilteringDevice::pair_seconds(const Shape& shape) const {
    // PoCL and an H100 get through this many columns of a pair in a second, on each compute unit.
    const double unit_rate = gpu_->is_processor() ? 3e9 : 7e10;
    return costed_columns(shape) / (unit_rate * gpu_->compute_units());
}

int FilteringDevice::operand_columns(const Shape& shape) {
    const int64_t words =
        shape.question.metric == Metric::hamming ? divide_up(shape.columns, 4) : shape.columns;
    return words <= max_filtered_columns ? static_cast<int>(words) : 0;
}

Footprint FilteringDevice::footprint(const Shape& shape) const {
    Footprint footprint{.host_fixed_bytes = 2 * shape.columns * int64_t{sizeof(double)},
                        .device_row_multiple = tile_rows};
    for (const BufferSize& size : buffer_sizes(shape, operand_columns(shape), gpu_->has_float64())) {
        footprint.device_fixed_bytes += size.fixed;
        footprint.device_bytes_per_query += size.per_query;
        footprint.device_bytes_per_row += size.per_row;
    }
    device::add_preferences(footprint, shape, int64_t{gpu_->compute_units()} * gpu_->sizes().block_rows());
    return footprint;
}

HostBuffer FilteringDevice::allocate_host(int64_t bytes) {
    // Some drivers copy straight from memory that begins on a page.
    constexpr std::align_val_t page{4096};
    return {static_cast<std::byte*>(::operator new(bytes, page)),
            [](std::byte* data) { ::operator delete(data, page); }};
}

std::string FilteringDevice::filter_name() const {
    const std::string name = !has_filter()                            ? "none"
                             : certificate_.metric == Metric::hamming ? "bit count"
                                                                      : "float32";
    return gpu_->has_float64() ? name : name + ", re-ranked on the host";
}

int64_t FilteringDevice::configure(const Shape& shape, const Sizes& sizes, RowsView sample) {
    frame_ = choose_frame(shape.question.metric, sample);
    is_symmetric_ = gpu_->has_float64() && make_symmetric(shape.question.metric, frame_);
    certificate_ = choose_certificate(shape);
    parameters_ = {.frame_scale = frame_.scale,
                   .metric = static_cast<int>(certificate_.metric),
                   .score = static_cast<int>(certificate_.score),
                   .error = certificate_.error,
                   .columns = static_cast<int>(shape.columns),
                   .operand_columns = operand_columns(shape),
                   .train_type = static_cast<int>(shape.train_type)};
    device_rows_ = sizes.device_rows;
    ask(shape, sizes.batch_rows);
    filter_sizer_ = LaunchSizer(first_filter_work);
    exact_sizer_ = LaunchSizer(first_exact_work);
    return sizes.device_rows;
}

void FilteringDevice::ask(const Shape& shape, int64_t batch_rows) {
    std::array<int64_t, buffer_count> bytes{};
    std::ranges::transform(buffer_sizes(shape, operand_columns(shape), gpu_->has_float64()), bytes.begin(),
                           [&](BufferSize size) {
                               return size.fixed + size.per_query * batch_rows + size.per_row * device_rows_;
                           });
    gpu_->allocate(bytes);
    shape_ = shape;
    parameters_.query_type = static_cast<int>(shape.query_type);
    parameters_.k = static_cast<int>(shape.question.k);
    parameters_.capacity = static_cast<int>(device::candidate_capacity(shape.question.k));
    batch_rows_ = static_cast<int>(batch_rows);
}

device::LaunchBudget FilteringDevice::budget() const {
    // How full the lists are is not known before a launch, so those that read them cannot be sized by their
    // own times. They get a share of the filter's rate that holds where float64 is 64 times slower than
    // float32.
    const double slowness = certificate_.metric == Metric::cosine ? 1024 : 256;
    const double read_values = has_filter() ? filter_sizer_.work() / slowness : exact_sizer_.work() / 4;
    return {filter_sizer_.work() / costed_columns(shape_), exact_sizer_.work() / costed_columns(shape_),
            std::max(read_values, first_exact_work / 2), gpu_->sizes().merge_piece()};
}

int FilteringDevice::roster_start(device::Roster roster) const {
    return roster == device::Roster::all ? -1 : (static_cast<int>(roster) - 1) * batch_rows_;
}

Parameters FilteringDevice::parameters(device::Members members, device::TileSet tiles) const {
    Parameters parameters = parameters_;
    using device::Roster;
    parameters.roster = roster_start(members.roster);
    parameters.next_roster =
        roster_start(members.roster == Roster::retried ? Roster::hopeless : Roster::retried);
    parameters.first = members.first;
    parameters.count = members.count;
    parameters.span_first = tiles.span_first;
    parameters.span_tiles = tiles.span_tiles;
    parameters.stride = tiles.stride;
    parameters.first_tile = tiles.first;
    return parameters;
}

double FilteringDevice::work(device::Members members, device::TileSet tiles) const {
    return static_cast<double>(members.count) * tiles.count * tile_rows * costed_columns(shape_);
}

void FilteringDevice::begin(const ScanRequest& request, Admission admission, int /*capacity*/) {
    static constexpr KernelTally nothing_yet;
    gpu_->write(Buffer::tally, 0, std::span(&nothing_yet, 1));
    request_ = &request;
    parameters_.has_limits = request.limits.empty() ? 0 : 1;
    parameters_.first_own_row = admission.first_own_row;
    parameters_.grouping = static_cast<int>(admission.grouping);
    parameters_.shares_scale = is_symmetric_ && request.is_self_join ? 1 : 0;
    const bool keeps_all = !gpu_->has_float64() || request.collector != nullptr || admission.is_grouped();
    // One of k + 1 equal rows may be the query itself.
    parameters_.useful_copies = keeps_all ? INT_MAX : parameters_.k;
    if (admission.is_grouped())
        gpu_->write(Buffer::query_groups, 0, std::span(admission.query_groups, request.batch.rows.rows));
}

void FilteringDevice::load_groups(int first_slot, int rows) {
    gpu_->write(Buffer::train_groups, first_slot,
                std::span(request_->row_groups + parameters_.row_offset + first_slot, rows));
}

std::vector<int> FilteringDevice::read_roster(device::Members members) const {
    std::vector<int> queries(members.count);
    std::iota(queries.begin(), queries.end(), members.first);
    if (const int roster = parameters(members).roster; roster >= 0)
        gpu_->read<int>(Buffer::rosters, int64_t{roster} + members.first, queries);
    std::ranges::sort(queries);
    return queries;
}

void FilteringDevice::begin_stage() {
    static constexpr std::array<int, offsetof(KernelTally, first_invalid_query) / sizeof(int)> zeros{};
    gpu_->write<int>(Buffer::tally, 0, zeros);
}

void FilteringDevice::filter(device::Members members, device::TileSet tiles) {
    filter_mirrored(members, tiles, INT_MAX);
}

void FilteringDevice::filter_mirrored(device::Members members, device::TileSet tiles, int first_mirrored) {
    Parameters launch = parameters(members, tiles);
    launch.first_mirrored = first_mirrored;
    launch.end = static_cast<int>(request_->batch.rows.rows);
    const int block_rows = gpu_->sizes().block_rows();
    const int64_t query_blocks = divide_up(members.count, block_rows);
    gpu_->run(filter_kernel(certificate_), launch, query_blocks * tiles.count * (tile_rows / block_rows),
              &filter_sizer_, work({.count = static_cast<int>(query_blocks * block_rows)}, tiles));
}

void FilteringDevice::settle(device::Members members) {
    settle_at(members, parameters_.k, false);
}

void FilteringDevice::settle_at(device::Members members, int64_t rank, bool sets_aside) {
    Parameters launch = parameters(members);
    launch.k = request_->collector != nullptr ? INT_MAX : static_cast<int>(rank);
    launch.sets_aside = sets_aside ? 1 : 0;
    gpu_->run(Kernel::settle, launch, members.count);
}

device::Tally FilteringDevice::wait() {
    KernelTally counted;
    gpu_->read(Buffer::tally, 0, std::span(&counted, 1));
    device::Tally tally{{uint64_t{counted.hits_high} << 32U | counted.hits_low, counted.most_hits,
                         counted.overflows, counted.most_kept},
                        uint64_t{counted.reranked_high} << 32U | counted.reranked_low};
    if (counted.first_invalid_query != INT_MAX) tally.first_invalid_query = counted.first_invalid_query;
    if (counted.first_invalid_slot != INT_MAX)
        tally.first_invalid_train_row = parameters_.row_offset + counted.first_invalid_slot;
    return tally;
}

}  // namespace knn::opencl
