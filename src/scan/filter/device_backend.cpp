// A back end on a GPU: which rows are on the device, and when. Sweep does the searching.

#include <fmt/format.h>

#include <utility>

#include "core/error.hpp"
#include "scan/filter/quick_sweep.hpp"
#include "scan/filter/sweep.hpp"
#include "scan/filter/uploader.hpp"
#include "scan/residence.hpp"

namespace knn::device {
namespace {

/// After a QuickSweep has overflowed, so many scans do not try one.
constexpr int scans_without_quick = 16;

void check_counts(const Shape& shape, int64_t batch_rows) {
    if (candidate_capacity(shape.question.k) <= max_count && batch_rows <= max_count) return;
    throw InputError(fmt::format(
        "a GPU cannot take k = {} with {} queries a batch. Lower -k or --batch-rows, or use --backend cpu.",
        shape.question.k, batch_rows));
}

class DeviceBackend final : public Backend {
public:
    explicit DeviceBackend(std::unique_ptr<Device> device) : device_(std::move(device)) {}

    [[nodiscard]] Forecast forecast(const Shape& shape, RowsView train, RowsView queries) const override;
    [[nodiscard]] Footprint footprint(const Shape& shape) const override { return device_->footprint(shape); }
    HostBuffer allocate_host(int64_t bytes) override { return device_->allocate_host(bytes); }
    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override;
    void ask(const Shape& shape, int64_t batch_rows) override;
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override;
    [[nodiscard]] const DeviceArrays* device_arrays() const override { return device_->device_arrays(); }
    [[nodiscard]] std::string filter_name() const override { return device_->filter_name(); }

private:
    /// Whether the batch has yet to be uploaded, which the caller then does.
    bool is_new(const Batch& batch);
    bool sweep_quickly(const ScanRequest& request, const Residence::Stay& stay, ScanOutcome& outcome);
    void sweep(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay, ScanOutcome& outcome);
    /// These two add to `outcome.finished`.
    static void sweep_held(Sweep& sweep, const Residence::Stay& stay, ScanOutcome& outcome);
    void sweep_arriving(Sweep& sweep, Uploader& uploader, int64_t rows, Residence::Stay& stay,
                        ScanOutcome& outcome);

    std::unique_ptr<Device> device_;
    Shape shape_;
    Residence residence_;
    std::optional<RowRange> uploaded_batch_;
    /// See Watch.
    double most_span_pairs_ = HUGE_VAL;
    int scans_until_quick_ = 0;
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
    check_counts(shape, sizes.batch_rows);
    Sizes capped = sizes;
    capped.device_rows = std::min(sizes.device_rows, max_count);
    residence_ = {};
    residence_ = {device_->configure(shape, capped, sample), tile_rows, sizes.resident};
    shape_ = shape;
    most_span_pairs_ = HUGE_VAL;
    scans_until_quick_ = 0;
    uploaded_batch_.reset();
    device_->take_longest_launch_seconds();
}

void DeviceBackend::ask(const Shape& shape, int64_t batch_rows) {
    check_counts(shape, batch_rows);
    uploaded_batch_.reset();
    device_->ask(shape, batch_rows);
    shape_ = shape;
}

bool DeviceBackend::is_new(const Batch& batch) {
    const RowRange numbers{batch.first_row, batch.first_row + batch.rows.rows};
    return std::exchange(uploaded_batch_, numbers) != numbers;
}

ScanOutcome DeviceBackend::scan(const ScanRequest& request, ChunkRun& run) {
    const RowRange rows = run.rows();
    ScanOutcome outcome{{rows.begin, rows.begin}};
    try {
        Residence::Stay& stay = residence_.admit(rows);
        if (stay.held_rows() < rows.size() || !sweep_quickly(request, stay, outcome))
            sweep(request, run, stay, outcome);
    } catch (...) {
        device_->quiesce();
        throw;
    }
    outcome.longest_launch_seconds = device_->take_longest_launch_seconds();
    return outcome;
}

bool DeviceBackend::sweep_quickly(const ScanRequest& request, const Residence::Stay& stay,
                                  ScanOutcome& outcome) {
    QuickSweep quick(*device_, shape_, request, stay.first_slot, stay.held_rows());
    if (!quick.applies() || scans_until_quick_-- > 0) return false;
    device_->set_row_offset(outcome.finished.begin - stay.first_slot);
    const std::optional<int64_t> reranked = quick.run(is_new(request.batch));
    scans_until_quick_ = reranked ? 0 : scans_without_quick;
    if (!reranked) return false;
    outcome.finished.end += stay.held_rows();
    outcome.reranked_pairs = *reranked;
    if (request.progress) request.progress(stay.held_rows() * request.batch.rows.rows);
    return true;
}

void DeviceBackend::sweep(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay,
                          ScanOutcome& outcome) {
    const int64_t rows = run.rows().size();
    const int64_t held = stay.held_rows();
    std::optional<Uploader> uploader;
    if (held < rows) {
        run.skip(held);
        uploader.emplace(*device_, run, rows - held, RowRange{stay.first_slot + held, residence_.slots()});
    }
    Sweep sweep(*device_, shape_, request, is_new(request.batch), most_span_pairs_);
    device_->set_row_offset(outcome.finished.begin - stay.first_slot);
    sweep_held(sweep, stay, outcome);
    if (uploader && outcome.finished.size() == held) sweep_arriving(sweep, *uploader, rows, stay, outcome);
    outcome.reranked_pairs = sweep.finish();
}

void DeviceBackend::sweep_held(Sweep& sweep, const Residence::Stay& stay, ScanOutcome& outcome) {
    for (auto end = stay.span_ends.begin(); end != stay.span_ends.end() && !sweep.told_to_end(); ++end) {
        const int64_t done = outcome.finished.size();
        while (end + 1 != stay.span_ends.end() && end[1] - done <= sweep.max_span_rows()) ++end;
        if (!sweep.filter(static_cast<int>(stay.first_slot + done), static_cast<int>(*end - done))) return;
        outcome.finished.end += *end - done;
    }
}

void DeviceBackend::sweep_arriving(Sweep& sweep, Uploader& uploader, int64_t rows, Residence::Stay& stay,
                                   ScanOutcome& outcome) {
    const int64_t held = stay.held_rows();
    const RowRange ring{stay.first_slot, residence_.slots()};
    // A ring that wraps is swept a part at a time, so that the rest can fill meanwhile.
    const int64_t ring_part = stay.fits ? ring.size() : round_up(ring.size() / 3, tile_rows);
    sweep.admit_all();  // while the first chunk is read
    for (int64_t done = held; done < rows && !sweep.told_to_end(); done = outcome.finished.size()) {
        // Where reading is the limit, a span for every chunk would only keep a core from the readers.
        const int64_t worthwhile =
            std::clamp<int64_t>(done / 64, tile_rows, std::max<int64_t>(ring_part, tile_rows));
        const Stopwatch waiting;
        const int64_t arrived = held + uploader.wait_for(std::min(done + worthwhile, rows) - held);
        outcome.read_wait_seconds += waiting.seconds();

        const int64_t ready = arrived == rows ? residence_.span_rows(stay, rows - done)
                                              : (arrived - done) / tile_rows * tile_rows;
        const auto slot = static_cast<int>(ring.begin + done % ring.size());
        const auto span = static_cast<int>(
            std::min({ready, ring.end - slot, ring_part, sweep.max_prepare_rows(), sweep.max_span_rows()}));
        device_->set_row_offset(outcome.finished.end - slot);
        device_->prepare_train(slot, span);
        if (!sweep.filter(slot, span)) return;
        if (stay.fits) {
            stay.span_ends.push_back(done + span);
        } else {
            sweep.drain();
            uploader.release(done + span);
        }
        outcome.finished.end += span;
    }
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
