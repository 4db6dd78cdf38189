#include "cluster/rank_planner.hpp"

#include <algorithm>
#include <cmath>

#include "cluster/list_exchange.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

constexpr double round_seconds = 1;
/// Each round downloads, exchanges and merges every list. Where lists are long, a round is stretched, within
/// a bound, until it scans for this long for each of their entries.
constexpr double round_seconds_per_entry = 5e-8;
constexpr double most_round_stretch = 16;
/// Every run is a tree of its own, which each query descends. Rounds may add this share to the time.
constexpr double most_tree_round_overhead = 0.05;

double real(int64_t value) {
    return static_cast<double>(value);
}

RowRange part_of(const PlanRequest& request, Split split, int64_t rank, Portion portion) {
    const RowRange all{request.first_train_row, request.first_train_row + request.train_rows};
    if (split == Split::train) return even_part(all, std::ssize(request.ranks), rank);
    return portion.size() > 0 ? all : RowRange{all.end, all.end};
}

}  // namespace

RankPlanner::RankPlanner(const PlanRequest& request, Way way, int64_t rank, Portion portion)
    : request_(request),
      way_(way),
      rank_(rank),
      resources_(request.ranks[rank]),
      footprint_(resources_.offer(way.method).value().footprint),
      cost_(resources_.offer(way.method).value().cost),
      portion_(portion),
      part_(part_of(request, way.split, rank, portion)),
      row_bytes_(request.shape.columns * element_bytes(request.shape.train_type)),
      chunk_rows_(within_part(request.overrides.chunk_rows.value_or(1))),
      sample_rows_(std::min<int64_t>(part_.size(), 1)) {}

int64_t RankPlanner::rounds_wanted(int64_t batch_rows) const {
    const double rows = real(part_.size());
    const double batch = real(batch_rows);
    const double seconds = std::clamp(round_seconds_per_entry * batch * real(request_.shape.question.k),
                                      round_seconds, most_round_stretch * round_seconds);
    const double scan_seconds = batch * (cost_.seconds_per_query(rows) - cost_.query_seconds);
    const auto rounds = static_cast<int64_t>(std::min(std::ceil(scan_seconds / seconds), rows));
    if (way_.method == Method::filter) return rounds;
    return largest_fitting(1, rounds, [&](int64_t count) {
        return real(count) * cost_.seconds_per_query(rows / real(count)) <=
               (1 + most_tree_round_overhead) * cost_.seconds_per_query(rows);
    });
}

int64_t RankPlanner::preferred_batch_rows() const {
    const bool is_lone_self_join = request_.shape.question.exclude_self && request_.ranks.size() == 1;
    if (is_lone_self_join && footprint_.joins(request_.query_rows)) return request_.query_rows;
    return batch_for(real(footprint_.preferred_batch_rows));
}

Shortfall RankPlanner::memory_shortfall(const Batching& least) const {
    if (fits_memory(least, least_device_rows())) return {};
    return {"--memory", rank_, resources_.budget.memory_bytes, memory(least, least_device_rows())};
}

Shortfall RankPlanner::device_shortfall(const Batching& least) const {
    if (fits_device(least, least_device_rows())) return {};
    return {"--device-memory", rank_, resources_.budget.device_bytes, device(least, least_device_rows())};
}

void RankPlanner::size_reading(const Batching& least) {
    const double spare = real(resources_.budget.memory_bytes) - memory(least, least_device_rows());
    const auto extra_scratch = [&](size_t halvings) {
        return real(resources_.scratch_bytes.at(halvings) - resources_.scratch_bytes.back());
    };
    halvings_ = 0;
    while (extra_scratch(halvings_) > spare / 4) ++halvings_;
    sample_rows_ = sample_rows_within(static_cast<int64_t>(spare / 16), row_bytes_, part_.size());
    // A back end that copies the rows has a better use for the memory.
    const double chunk_bytes = spare / (footprint_.host_bytes_per_row > 0 ? 16 : 4);
    grow_chunks(least, least_device_rows(), memory(least, least_device_rows()) + chunk_bytes);
    bound_streamed_batch();
}

int64_t RankPlanner::trial_batch_rows() const {
    const int64_t wanted = preferred_batch_rows();
    // Building trees again costs far more than small batches do.
    if (way_.method == Method::tree) return std::min(wanted, batch_rows_within(1.0 / 16));
    const int64_t streamed = most_streamed_batch_rows_;
    return std::max<int64_t>(wanted <= streamed ? wanted : streamed / 2, 1);
}

void RankPlanner::try_residence(const Batching& trial) {
    resident_ = fits_resident(trial);
}

void RankPlanner::try_caching(const Batching& fair) {
    const bool crowds_out_rows =
        footprint_.host_bytes_per_row > 0 &&
        real(part_.size()) * real(row_bytes_) > real(resources_.budget.memory_bytes) / 4;
    cached_ = !resident_ && !crowds_out_rows;
    cached_ = cached_ && fits_memory(fair, least_device_rows());
    bound_streamed_batch();
}

bool RankPlanner::pays_for_each_batch() const {
    return !part_.empty() && (holds_rows() ? !resident_ : !cached_);
}

bool RankPlanner::accepts(const Batching& batching) const {
    return fits(batching, needed_rows(batching)) && (resident_ || batching.rows <= most_streamed_batch_rows_);
}

RankPlan RankPlanner::finish(const Batching& batching) {
    resident_ = fits_resident(batching);
    if (resident_ && cached_) {
        // The ring can be a little larger than a small part.
        cached_ = false;
        cached_ = !fits(batching, resident_rows(batching));
    }
    const int64_t multiple = footprint_.device_row_multiple;
    const int64_t device_rows =
        !holds_rows() ? 0 : multiple * largest_fitting(2, resident_rows(batching) / multiple, [&](int64_t n) {
                                return fits(batching, n * multiple);
                            });
    grow_chunks(batching, device_rows, real(resources_.budget.memory_bytes));

    const int64_t passes = resident_ || cached_ ? std::min<int64_t>(batching.batches, 1) : batching.batches;
    const Holding holding{.part = part_,
                          .sizes = {portion_.most_rows(batching.rows), chunk_rows_, device_rows, resident_},
                          .cached = cached_,
                          .ring_chunks = cached_ ? 0 : ring_chunks(),
                          .sample_rows = sample_rows_,
                          .reader_threads = resources_.reader_threads(halvings_)};
    return {holding,
            portion_,
            part_.empty() ? 0 : passes,
            resources_.budget.threads,
            static_cast<int64_t>(memory(batching, device_rows)),
            static_cast<int64_t>(device(batching, device_rows))};
}

bool RankPlanner::has_device() const {
    return footprint_.device_bytes_per_row > 0;
}

bool RankPlanner::holds_rows() const {
    return has_device() || footprint_.host_bytes_per_row > 0;
}

int64_t RankPlanner::batch_for(double own_rows) const {
    if (own_rows >= portion_.size() * real(request_.query_rows)) return request_.query_rows;
    return std::llround(own_rows / portion_.size());
}

int64_t RankPlanner::within_part(int64_t rows) const {
    return std::max<int64_t>(std::min(rows, part_.size()), 1);
}

int64_t RankPlanner::ring_chunks() const {
    return std::min(most_ring_chunks, divide_up(part_.size(), chunk_rows_));
}

double RankPlanner::memory(const Batching& batching, int64_t device_rows) const {
    const Shape& shape = request_.shape;
    const int64_t ranks = std::ssize(request_.ranks);
    const int64_t own_rows = portion_.most_rows(batching.rows);
    const double batch = real(own_rows);
    const double batch_buffers = batching.batches > 1 ? 2 : 1;

    const double held_rows = cached_ ? real(part_.size()) : real(ring_chunks()) * real(chunk_rows_);
    const double train = (held_rows + real(sample_rows_)) * real(row_bytes_);
    const double queries = batch_buffers * batch * real(shape.columns * element_bytes(shape.query_type));

    const bool has_rounds = batching.rounds.count() > 1 || request_.scattered;
    const int64_t owned_rows = way_.split == Split::train ? divide_up(own_rows, ranks) : own_rows;
    const double collected = ranks == 1                        ? 0
                             : request_.overrides.owners_write ? real(owned_rows)
                             : rank_ == 0                      ? real(batching.rows)
                                                               : 0;
    const double lists = (has_rounds ? 2 : batch_buffers) * batch + collected;
    const double stored_limits = batch_buffers * std::max(batch, collected);
    const double limits = stored_limits + (has_rounds ? 2 * batch : 0);
    const ExchangeSizes exchange(way_.split == Split::train ? ranks : 1, own_rows, shape.question.k,
                                 has_rounds);
    const double entries = (lists * real(shape.question.k) + limits) * sizeof(Neighbor) + exchange.bytes();

    const double backend = real(footprint_.host_fixed_bytes) + batch * real(footprint_.host_bytes_per_query) +
                           real(chunk_rows_) * real(footprint_.host_bytes_per_chunk_row) +
                           real(device_rows) * real(footprint_.host_bytes_per_row);
    return train + queries + entries + backend + real(resources_.scratch_bytes.at(halvings_));
}

bool RankPlanner::fits_memory(const Batching& batching, int64_t device_rows) const {
    return memory(batching, device_rows) <= std::min(real(resources_.budget.memory_bytes), 0x1p62);
}

bool RankPlanner::fits(const Batching& batching, int64_t device_rows) const {
    return fits_memory(batching, device_rows) && fits_device(batching, device_rows);
}

void RankPlanner::grow_chunks(const Batching& batching, int64_t device_rows, double allowance) {
    if (request_.overrides.chunk_rows) return;
    chunk_rows_ =
        largest_fitting(chunk_rows_, within_part(footprint_.preferred_chunk_rows), [&](int64_t rows) {
            chunk_rows_ = rows;
            return memory(batching, device_rows) <= allowance && fits_memory(batching, device_rows);
        });
}

double RankPlanner::device(const Batching& batching, int64_t device_rows) const {
    return real(footprint_.device_fixed_bytes) +
           real(portion_.most_rows(batching.rows)) * real(footprint_.device_bytes_per_query) +
           real(device_rows) * real(footprint_.device_bytes_per_row);
}

bool RankPlanner::fits_device(const Batching& batching, int64_t device_rows) const {
    return !has_device() ||
           device(batching, device_rows) <= std::min(real(resources_.budget.device_bytes), 0x1p62);
}

int64_t RankPlanner::least_device_rows() const {
    return 2 * footprint_.device_row_multiple;
}

int64_t RankPlanner::resident_rows(const Batching& batching) const {
    const Rounds& rounds = batching.rounds;
    const int64_t run_rows = part_.size() / rounds.even;
    const int64_t longer_runs = part_.size() % rounds.even;
    const auto padded = [&](int64_t rows) { return round_up(rows, footprint_.device_row_multiple); };
    int64_t rows = longer_runs * padded(run_rows + 1) + (rounds.even - longer_runs) * padded(run_rows);
    if (rounds.has_pilot()) rows -= padded(even_part(part_, rounds.even, 0).size());
    for (int64_t round = 0; round < rounds.opening_count(); ++round)
        rows += padded(rounds.run(part_, round).size());
    return std::max(least_device_rows(), rows);
}

bool RankPlanner::fits_resident(const Batching& batching) const {
    if (!holds_rows() || !fits_device(batching, resident_rows(batching))) return false;
    return footprint_.host_bytes_per_row == 0 || fits_memory(batching, resident_rows(batching));
}

int64_t RankPlanner::needed_rows(const Batching& batching) const {
    return resident_ ? resident_rows(batching) : least_device_rows();
}

int64_t RankPlanner::batch_rows_within(double share) const {
    int64_t rows = request_.query_rows;
    if (has_device() && footprint_.device_bytes_per_query > 0) {
        const double room = real(resources_.budget.device_bytes - footprint_.device_fixed_bytes);
        rows = batch_for(std::floor(share * room / real(footprint_.device_bytes_per_query)));
    }
    if (footprint_.host_bytes_per_row > 0) {
        const auto bytes = [&](int64_t batch_rows) {
            return memory({batch_rows, divide_up(request_.query_rows, batch_rows)}, least_device_rows());
        };
        const double allowance = bytes(1) + share * (real(resources_.budget.memory_bytes) - bytes(1));
        rows = largest_fitting(1, rows, [&](int64_t batch_rows) { return bytes(batch_rows) <= allowance; });
    }
    return std::max<int64_t>(rows, 1);
}

void RankPlanner::bound_streamed_batch() {
    // Every batch costs a pass. The filter's ring needs room for only a few chunks, but trees are built for
    // every batch and descended by every query, so they want as much room as the batch.
    most_streamed_batch_rows_ = batch_rows_within(way_.method == Method::tree ? 0.5 : 0.875);
}

}  // namespace knn
