// A back end on a GPU: which rows are on the device, and when. Sweep does the searching.

#include <fmt/format.h>

#include <map>
#include <utility>

#include "core/error.hpp"
#include "core/merge.hpp"
#include "scan/filter/sweep.hpp"
#include "scan/filter/uploader.hpp"

namespace knn::device {
namespace {

/// A run that stays on the device. Preparing may reorder a span's rows, so a scan can end only where one
/// does.
struct ResidentRun {
    int64_t first_slot = 0;
    std::vector<int64_t> span_ends;
};

class DeviceBackend final : public Backend {
public:
    explicit DeviceBackend(std::unique_ptr<Device> device) : device_(std::move(device)) {}

    [[nodiscard]] Forecast forecast(const Shape& shape, RowsView train, RowsView queries) const override;
    [[nodiscard]] Footprint footprint(const Shape& shape) const override { return device_->footprint(shape); }
    HostBuffer allocate_host(int64_t bytes) override { return device_->allocate_host(bytes); }
    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override;
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override;
    [[nodiscard]] std::string filter_name() const override { return device_->filter_name(); }

private:
    Sweep begin_sweep(const ScanRequest& request);
    void sweep_resident(const ScanRequest& request, const ResidentRun& resident, ScanOutcome& outcome);
    void sweep_arriving(const ScanRequest& request, ChunkRun& run, ScanOutcome& outcome);
    void forget_runs();

    std::unique_ptr<Device> device_;
    Shape shape_;
    int64_t slots_ = 0;
    bool keep_runs_ = false;
    std::optional<RowRange> uploaded_batch_;
    std::map<std::pair<int64_t, int64_t>, ResidentRun> resident_;
    int64_t resident_slots_ = 0;
    /// See Watch.
    double most_span_pairs_ = HUGE_VAL;
};

Forecast DeviceBackend::forecast(const Shape& shape, RowsView /*train*/, RowsView /*queries*/) const {
    const double pair_seconds = device_->pair_seconds(shape);
    const auto k = static_cast<double>(shape.question.k);
    // A candidate costs as much as this many filtered pairs, and a query has several for each neighbour.
    constexpr double pairs_per_neighbor = 4000;
    const auto row_bytes = static_cast<double>(shape.columns * element_bytes(shape.train_type));
    return {.filter = Cost{.row_seconds = row_bytes / copied_bytes_per_second,
                           .query_seconds = k * (pairs_per_neighbor * pair_seconds +
                                                 sizeof(Neighbor) / copied_bytes_per_second),
                           .search_seconds = pair_seconds}};
}

void DeviceBackend::configure(const Shape& shape, const Sizes& sizes, RowsView sample) {
    if (candidate_capacity(shape.question.k) > max_count || sizes.batch_rows > max_count) {
        throw InputError(
            fmt::format("a GPU cannot take k = {} with {} queries a batch. Lower -k or --batch-rows, or use "
                        "--backend cpu.",
                        shape.question.k, sizes.batch_rows));
    }
    Sizes capped = sizes;
    capped.device_rows = std::min(sizes.device_rows, max_count);
    slots_ = device_->configure(shape, capped, sample);
    shape_ = shape;
    keep_runs_ = sizes.resident;
    most_span_pairs_ = HUGE_VAL;
    uploaded_batch_.reset();
    forget_runs();
    device_->take_longest_launch_seconds();
}

void DeviceBackend::forget_runs() {
    resident_.clear();
    resident_slots_ = 0;
}

Sweep DeviceBackend::begin_sweep(const ScanRequest& request) {
    const RowRange numbers{request.batch.first_row, request.batch.first_row + request.batch.rows.rows};
    return {*device_, shape_, request, std::exchange(uploaded_batch_, numbers) != numbers, most_span_pairs_};
}

void DeviceBackend::sweep_resident(const ScanRequest& request, const ResidentRun& resident,
                                   ScanOutcome& outcome) {
    Sweep sweep = begin_sweep(request);
    device_->set_row_offset(outcome.finished.begin - resident.first_slot);
    for (auto end = resident.span_ends.begin(); end != resident.span_ends.end() && !sweep.told_to_end();
         ++end) {
        const int64_t done = outcome.finished.size();
        while (end + 1 != resident.span_ends.end() && end[1] - done <= sweep.max_span_rows()) ++end;
        if (!sweep.filter(static_cast<int>(resident.first_slot + done), static_cast<int>(*end - done))) break;
        outcome.finished.end += *end - done;
    }
    outcome.reranked_pairs = sweep.finish();
}

void DeviceBackend::sweep_arriving(const ScanRequest& request, ChunkRun& run, ScanOutcome& outcome) {
    const RowRange rows = run.rows();
    if (resident_slots_ + rows.size() > slots_) forget_runs();
    ResidentRun resident{resident_slots_};
    const RowRange ring{resident_slots_, slots_};
    // A ring that wraps is swept a part at a time, so that the rest can fill meanwhile.
    const bool wraps = rows.size() > ring.size();
    const int64_t ring_part = wraps ? round_up(ring.size() / 3, tile_rows) : ring.size();

    Uploader uploader(*device_, run, ring);
    Sweep sweep = begin_sweep(request);
    sweep.admit_all();  // while the first chunk is read
    for (int64_t done = 0; done < rows.size() && !sweep.told_to_end(); done = outcome.finished.size()) {
        // Where reading is the limit, a span for every chunk would only keep a core from the readers.
        const int64_t worthwhile =
            std::clamp<int64_t>(done / 64, tile_rows, std::max<int64_t>(ring_part, tile_rows));
        const Stopwatch waiting;
        const int64_t arrived = uploader.wait_for(std::min(done + worthwhile, rows.size()));
        outcome.read_wait_seconds += waiting.seconds();
        const int64_t ready =
            arrived == rows.size() ? arrived - done : (arrived - done) / tile_rows * tile_rows;
        const auto slot = static_cast<int>(ring.begin + done % ring.size());
        const auto span = static_cast<int>(
            std::min({ready, ring.end - slot, ring_part, sweep.max_prepare_rows(), sweep.max_span_rows()}));

        device_->set_row_offset(rows.begin + done - slot);
        device_->prepare_train(slot, span);
        if (!sweep.filter(slot, span)) break;
        if (wraps) {
            sweep.drain();
            uploader.release(done + span);
        } else {
            resident.span_ends.push_back(done + span);
        }
        outcome.finished.end += span;
    }
    outcome.reranked_pairs = sweep.finish();

    if (!keep_runs_ || wraps || outcome.finished != rows) return;
    resident_slots_ += round_up(rows.size(), tile_rows);
    resident_.emplace(std::pair(rows.begin, rows.end), std::move(resident));
}

ScanOutcome DeviceBackend::scan(const ScanRequest& request, ChunkRun& run) {
    const RowRange rows = run.rows();
    ScanOutcome outcome{{rows.begin, rows.begin}};
    try {
        const auto resident = resident_.find({rows.begin, rows.end});
        if (resident != resident_.end()) {
            sweep_resident(request, resident->second, outcome);
        } else {
            sweep_arriving(request, run, outcome);
        }
    } catch (...) {
        device_->quiesce();
        throw;
    }
    if (outcome.finished != rows) drop_rows_from(outcome.finished.end, request.lists, shape_.question.k);
    outcome.longest_launch_seconds = device_->take_longest_launch_seconds();
    return outcome;
}

}  // namespace

void add_preferences(Footprint& footprint, const Shape& shape, int64_t wave_queries) {
    footprint.preferred_chunk_rows =
        divide_up(32 * mebibyte, shape.columns * element_bytes(shape.train_type));
    // A batch must be large enough to hide the first upload of the training rows, and small enough that
    // reading the first and writing the last, which nothing hides, are quick.
    const int64_t query_bytes =
        shape.columns * element_bytes(shape.query_type) + shape.question.k * int64_t{sizeof(Neighbor)};
    const int64_t waves = std::clamp<int64_t>(128 * mebibyte / (query_bytes * wave_queries), 4, 12);
    footprint.preferred_batch_rows = std::min(waves * wave_queries, divide_up(512 * mebibyte, query_bytes));
}

std::unique_ptr<Backend> make_device_backend(std::unique_ptr<Device> device) {
    return std::make_unique<DeviceBackend>(std::move(device));
}

}  // namespace knn::device
