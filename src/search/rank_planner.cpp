#include "search/rank_planner.hpp"

#include <algorithm>
#include <cmath>

#include "core/units.hpp"

namespace knn {
namespace {

constexpr int64_t most_ring_chunks = 4;
constexpr int64_t most_sample_rows = 256;
constexpr int64_t most_sample_bytes = 2 * mebibyte;

// A round is one second's work at these rates, in columns of a pair. A device fifty times slower still hears
// of another rank's failure within a minute.
constexpr double device_rate = 1.28e14;
constexpr double thread_rate = 4e10;
/// Narrower rows are padded, and cost as much.
constexpr int64_t least_columns = 32;
/// Each round downloads, exchanges and merges every list. Where lists are long, a round is stretched, within
/// a bound, until it scans for this long for each of their entries.
constexpr double round_seconds_per_entry = 5e-8;
constexpr double most_round_stretch = 16;

double real(int64_t value) {
    return static_cast<double>(value);
}

}  // namespace

RankPlanner::RankPlanner(const PlanRequest& request, int64_t rank)
    : request_(request),
      rank_(rank),
      resources_(request.ranks[rank]),
      footprint_(resources_.footprint),
      part_(even_part({request.first_train_row, request.first_train_row + request.train_rows},
                      std::ssize(request.ranks), rank)),
      row_bytes_(request.shape.columns * element_bytes(request.shape.train_type)),
      chunk_rows_(within_part(request.overrides.chunk_rows.value_or(1))),
      sample_rows_(std::min<int64_t>(part_.size(), 1)) {}

int64_t RankPlanner::rounds_wanted(int64_t batch_rows) const {
    const double rate = has_device() ? device_rate : thread_rate * resources_.budget.threads;
    const double pairs_per_second = rate / real(std::max(request_.shape.columns, least_columns));
    const double plain_rows = pairs_per_second / real(batch_rows);
    const double worthwhile_rows =
        pairs_per_second * round_seconds_per_entry * real(request_.shape.question.k);
    const double rows = std::clamp(worthwhile_rows, plain_rows, most_round_stretch * plain_rows);
    return static_cast<int64_t>(std::ceil(real(part_.size()) / std::max(rows, 1.0)));
}

Shortfall RankPlanner::memory_shortfall(const Batching& least) const {
    if (fits_memory(least)) return {};
    return {"--memory", rank_, resources_.budget.memory_bytes, memory(least)};
}

Shortfall RankPlanner::device_shortfall(const Batching& least) const {
    if (fits_device(least, least_device_rows())) return {};
    return {"--device-memory", rank_, resources_.budget.device_bytes, device(least, least_device_rows())};
}

void RankPlanner::size_reading(const Batching& least) {
    const double spare = real(resources_.budget.memory_bytes) - memory(least);
    const auto extra_scratch = [&](size_t halvings) {
        return real(resources_.scratch_bytes.at(halvings) - resources_.scratch_bytes.back());
    };
    halvings_ = 0;
    while (extra_scratch(halvings_) > spare / 4) ++halvings_;
    const auto sample_bytes = static_cast<int64_t>(std::min(spare / 16, real(most_sample_bytes)));
    sample_rows_ = std::min({part_.size(), most_sample_rows, 1 + sample_bytes / row_bytes_});
    grow_chunks(least, memory(least) + spare / 4);
}

int64_t RankPlanner::trial_batch_rows() const {
    const int64_t wanted = std::min(footprint_.preferred_batch_rows, request_.query_rows);
    const int64_t streamed = most_streamed_batch_rows();
    return std::max<int64_t>(wanted <= streamed ? wanted : streamed / 2, 1);
}

void RankPlanner::try_residence(const Batching& trial) {
    resident_ = fits_resident(trial);
}

void RankPlanner::try_caching(const Batching& fair) {
    cached_ = !resident_;
    cached_ = cached_ && fits_memory(fair);
}

bool RankPlanner::pays_for_each_batch() const {
    return !part_.empty() && (has_device() ? !resident_ : !cached_);
}

bool RankPlanner::accepts(const Batching& batching) const {
    if (!fits_memory(batching)) return false;
    if (resident_) return fits_resident(batching);
    return fits_device(batching, least_device_rows()) && batching.rows <= most_streamed_batch_rows();
}

RankPlan RankPlanner::finish(const Batching& batching) {
    resident_ = fits_resident(batching);
    if (resident_ && cached_) {
        // The ring can be a little larger than a small part.
        cached_ = false;
        cached_ = !fits_memory(batching);
    }
    grow_chunks(batching, real(resources_.budget.memory_bytes));

    const int64_t multiple = footprint_.device_row_multiple;
    const int64_t device_rows =
        !has_device() ? 0 : multiple * largest_fitting(2, resident_rows(batching) / multiple, [&](int64_t n) {
                                return fits_device(batching, n * multiple);
                            });
    const int64_t passes = resident_ || cached_ ? std::min<int64_t>(batching.batches, 1) : batching.batches;
    return {.part = part_,
            .sizes = {batching.rows, chunk_rows_, device_rows, resident_},
            .cached = cached_,
            .ring_chunks = cached_ ? 0 : ring_chunks(),
            .sample_rows = sample_rows_,
            .passes = part_.empty() ? 0 : passes,
            .threads = resources_.budget.threads,
            .reader_threads = resources_.reader_threads(halvings_),
            .memory_bytes = static_cast<int64_t>(memory(batching)),
            .device_bytes = static_cast<int64_t>(device(batching, device_rows))};
}

bool RankPlanner::has_device() const {
    return footprint_.device_bytes_per_row > 0;
}

int64_t RankPlanner::within_part(int64_t rows) const {
    return std::max<int64_t>(std::min(rows, part_.size()), 1);
}

int64_t RankPlanner::ring_chunks() const {
    return std::min(most_ring_chunks, divide_up(part_.size(), chunk_rows_));
}

double RankPlanner::memory(const Batching& batching) const {
    const Shape& shape = request_.shape;
    const int64_t ranks = std::ssize(request_.ranks);
    const double batch = real(batching.rows);
    const double owned = real(divide_up(batching.rows, ranks));

    const double held_rows = cached_ ? real(part_.size()) : real(ring_chunks()) * real(chunk_rows_);
    const double train = (held_rows + real(sample_rows_)) * real(row_bytes_);
    const double queries =
        (batching.batches > 1 ? 2 : 1) * batch * real(shape.columns * element_bytes(shape.query_type));

    const bool has_rounds = batching.rounds > 1 || request_.scattered;
    double lists = (batching.batches > 1 || has_rounds ? 2 : 1) * batch;
    if (ranks > 1) lists += owned * real(ranks);
    if (ranks > 1 || has_rounds) lists += owned;
    const double stored_limits = (batching.batches > 1 ? 2 : 1) * batch;
    const double limits = stored_limits + (has_rounds ? 2 * batch : 0);
    const double entries = (lists * real(shape.question.k) + limits) * sizeof(Neighbor);

    const double backend = real(footprint_.host_fixed_bytes) + batch * real(footprint_.host_bytes_per_query) +
                           real(chunk_rows_) * real(footprint_.host_bytes_per_chunk_row);
    return train + queries + entries + backend + real(resources_.scratch_bytes.at(halvings_));
}

bool RankPlanner::fits_memory(const Batching& batching) const {
    return memory(batching) <= std::min(real(resources_.budget.memory_bytes), 0x1p62);
}

void RankPlanner::grow_chunks(const Batching& batching, double allowance) {
    if (request_.overrides.chunk_rows) return;
    chunk_rows_ =
        largest_fitting(chunk_rows_, within_part(footprint_.preferred_chunk_rows), [&](int64_t rows) {
            chunk_rows_ = rows;
            return memory(batching) <= allowance && fits_memory(batching);
        });
}

double RankPlanner::device(const Batching& batching, int64_t device_rows) const {
    return real(footprint_.device_fixed_bytes) +
           real(batching.rows) * real(footprint_.device_bytes_per_query) +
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
    const int64_t run_rows = part_.size() / batching.rounds;
    const int64_t longer_runs = part_.size() % batching.rounds;
    const int64_t multiple = footprint_.device_row_multiple;
    return std::max(least_device_rows(), longer_runs * round_up(run_rows + 1, multiple) +
                                             (batching.rounds - longer_runs) * round_up(run_rows, multiple));
}

bool RankPlanner::fits_resident(const Batching& batching) const {
    return has_device() && fits_device(batching, resident_rows(batching));
}

int64_t RankPlanner::most_streamed_batch_rows() const {
    if (!has_device() || footprint_.device_bytes_per_query == 0) return request_.query_rows;
    const int64_t room = resources_.budget.device_bytes - footprint_.device_fixed_bytes;
    // Every batch costs a pass, and the ring needs room for only a few chunks.
    return std::max<int64_t>(room / 8 * 7 / footprint_.device_bytes_per_query, 1);
}

}  // namespace knn
