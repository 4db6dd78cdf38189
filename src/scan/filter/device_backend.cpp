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

/// Fewer neighbours in a batch, or fewer rows for each, do not repay the second search for the guesses that
/// fail.
constexpr int64_t least_guessed_entries = 32768;
constexpr int64_t least_guessed_rows = 8192;
constexpr int64_t least_guessed_rows_per_neighbor = 64;
/// What guessing saves for each neighbour that is wanted.
constexpr double guessed_entry_seconds = 1e-9;
/// Beyond this, shortcuts do not suit the data.
constexpr double most_missed_share = 1.0 / 4;

/// Smaller batches do not repay preparing the rows again.
constexpr int64_t least_coarse_queries = 32768;
constexpr int64_t trial_queries = 1024;
/// The share of the filter's time that the coarse operand saves.
constexpr double coarse_saving = 0.4;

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
    [[nodiscard]] bool may_have_parties(const ScanRequest& request) const;
    /// Whether it is worth waiting for all rows before searching any.
    [[nodiscard]] bool wants_all_rows(const ScanRequest& request, int64_t rows) const;
    /// Uploads the rest of the run, and leaves it to refresh(). False if it was told to end.
    bool take_in(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay, ScanOutcome& outcome);
    /// Checks and prepares what is held, unless that is as the filter needs it. `as_one` ignores the spans.
    void refresh(const ScanRequest& request, Residence::Stay& stay, bool as_one = false);
    /// Tries the coarse operand on some of a large batch, once for each k. `share` of the pairs will be
    /// scored.
    void choose_operand(const ScanRequest& request, const Residence::Stay& stay, double share);
    void set_coarse(bool is_coarse);
    [[nodiscard]] bool is_joined(const ScanRequest& request, const Residence::Stay& stay) const;
    /// False if the rows did not suit it.
    bool join(const ScanRequest& request, Residence::Stay& stay, ScanOutcome& outcome);
    [[nodiscard]] bool guesses(const ScanRequest& request, int64_t rows) const;
    void search(ScanRequest request, ChunkRun& run, ScanOutcome& outcome);
    bool sweep_quickly(const ScanRequest& request, const Residence::Stay& stay, ScanOutcome& outcome);
    void sweep(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay, ScanOutcome& outcome,
               std::vector<Sweep::Party> parties = {});
    /// These two add to `outcome.finished`.
    void sweep_held(Sweep& sweep, const ScanRequest& request, const Residence::Stay& stay, int64_t rows,
                    ScanOutcome& outcome) const;
    void sweep_arriving(Sweep& sweep, Uploader& uploader, int64_t rows, Residence::Stay& stay,
                        ScanOutcome& outcome);

    std::unique_ptr<Device> device_;
    Shape shape_;
    Residence residence_;
    std::optional<RowRange> uploaded_batch_;
    /// See Watch.
    double most_span_pairs_ = HUGE_VAL;
    int scans_until_quick_ = 0;
    /// Counts the changes of operand. See Residence::Stay::edition.
    int64_t edition_ = 0;
    /// The k for which the operand was chosen.
    int64_t operand_k_ = 0;
    bool have_guesses_failed_ = false;
};

Forecast DeviceBackend::forecast(const Shape& shape, RowsView /*train*/, RowsView /*queries*/) const {
    const double pair_seconds = device_->pair_seconds(shape);
    const auto k = static_cast<double>(shape.question.k);
    // A candidate costs as much as this many filtered pairs, and a query has several for each neighbour.
    constexpr double pairs_per_neighbor = 4000;
    // Fitted to an H100 under OpenCL, with every pair within the radius.
    constexpr double pairs_per_collected = 13000;
    const auto row_bytes = static_cast<double>(shape.columns * element_bytes(shape.train_type));
    return {.filter = Cost{.row_seconds = row_bytes / copied_bytes_per_second,
                           .query_seconds = k * (pairs_per_neighbor * pair_seconds +
                                                 sizeof(Neighbor) / copied_bytes_per_second),
                           .search_seconds = pair_seconds,
                           .collected_seconds = pairs_per_collected * pair_seconds}};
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
    operand_k_ = 0;
    have_guesses_failed_ = false;
    uploaded_batch_.reset();
    device_->take_longest_launch_seconds();
}

void DeviceBackend::ask(const Shape& shape, int64_t batch_rows) {
    check_counts(shape, batch_rows);
    uploaded_batch_.reset();
    have_guesses_failed_ = false;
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
        search(request, run, outcome);
    } catch (...) {
        device_->quiesce();
        throw;
    }
    outcome.longest_launch_seconds = device_->take_longest_launch_seconds();
    return outcome;
}

void DeviceBackend::search(ScanRequest request, ChunkRun& run, ScanOutcome& outcome) {
    const int64_t rows = run.rows().size();
    const RowRange asking{request.batch.first_row, request.batch.first_row + request.batch.rows.rows};
    request.is_self_join = request.is_self_join || (shape_.question.exclude_self && asking == run.rows());
    Residence::Stay& stay = residence_.admit(run.rows());
    device_->set_row_offset(outcome.finished.begin - stay.first_slot);
    const bool has_queries = request.batch.rows.data != nullptr;
    if (stay.held_rows() < rows && stay.fits &&
        (is_joined(request, stay) || !has_queries || wants_all_rows(request, rows) ||
         may_have_parties(request)) &&
        !take_in(request, run, stay, outcome)) {
        // For its empty lists.
        Sweep(*device_, shape_, request, false, most_span_pairs_).finish(outcome);
        return;
    }
    if (!has_queries) request.batch.rows.data = device_->shortcuts()->stored_rows(stay.first_slot);
    if (may_have_parties(request)) {
        auto parties =
            Sweep(*device_, shape_, request, is_new(request.batch), most_span_pairs_).find_parties();
        if (!parties.empty()) return sweep(request, run, stay, outcome, std::move(parties));
    }
    if (is_joined(request, stay) && join(request, stay, outcome)) return;

    refresh(request, stay);
    if (stay.held_rows() == rows) {
        choose_operand(request, stay, 1);
        refresh(request, stay);
        if (sweep_quickly(request, stay, outcome)) return;
    }
    sweep(request, run, stay, outcome);
}

bool DeviceBackend::may_have_parties(const ScanRequest& request) const {
    const Shortcuts* shortcuts = device_->shortcuts();
    return shortcuts != nullptr && shortcuts->local_centres() > 0 &&
           (shortcuts->are_forced() || request.batch.rows.rows >= least_party);
}

bool DeviceBackend::guesses(const ScanRequest& request, int64_t rows) const {
    const Shortcuts* shortcuts = device_->shortcuts();
    if (shortcuts == nullptr || request.collector != nullptr || rows == 0) return false;
    const int64_t k = shape_.question.k;
    return shortcuts->are_forced() ||
           (!have_guesses_failed_ && request.limits.empty() &&
            request.batch.rows.rows * k >= least_guessed_entries &&
            rows >= std::max(least_guessed_rows, k * least_guessed_rows_per_neighbor));
}

// Rows that arrive first are no sample of the rest, so nothing can be guessed from them.
bool DeviceBackend::wants_all_rows(const ScanRequest& request, int64_t rows) const {
    const auto bytes = static_cast<double>(rows * shape_.columns * element_bytes(shape_.train_type));
    const auto entries = static_cast<double>(request.batch.rows.rows * shape_.question.k);
    return guesses(request, rows) && (device_->shortcuts()->are_forced() ||
                                      entries * guessed_entry_seconds > bytes / copied_bytes_per_second);
}

bool DeviceBackend::take_in(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay,
                            ScanOutcome& outcome) {
    const int64_t held = stay.held_rows();
    const int64_t rows = run.rows().size();
    run.skip(held);
    const Stopwatch waiting;
    Uploader uploader(*device_, run, rows - held, {stay.first_slot + held, residence_.slots()});
    for (int64_t arrived = 0; arrived < rows - held; arrived = uploader.wait_for(arrived + 1)) {
        if (request.progress && request.progress(0) == Urge::end_now) return false;
    }
    outcome.read_wait_seconds += waiting.seconds();
    const Sweep sizer(*device_, shape_, request, false, most_span_pairs_);
    for (int64_t end = held; end < rows; stay.span_ends.push_back(end))
        end += std::min(
            {residence_.span_rows(stay, rows - end), sizer.max_prepare_rows(), sizer.max_span_rows()});
    stay.edition = -1;
    return true;
}

void DeviceBackend::refresh(const ScanRequest& request, Residence::Stay& stay, bool as_one) {
    const bool is_reshaped = as_one && stay.span_ends.size() > 1;
    if (!stay.span_ends.empty() && (stay.edition != edition_ || is_reshaped)) {
        stay.edition = -1;
        Sweep checker(*device_, shape_, request, false, most_span_pairs_);
        int64_t begin = 0;
        for (const int64_t end : std::span(stay.span_ends).last(as_one ? 1 : stay.span_ends.size())) {
            device_->prepare_train(static_cast<int>(stay.first_slot + begin), static_cast<int>(end - begin));
            begin = end;
        }
        checker.wait();
    }
    if (!is_reshaped) stay.edition = edition_;
}

void DeviceBackend::choose_operand(const ScanRequest& request, const Residence::Stay& stay, double share) {
    Shortcuts* shortcuts = device_->shortcuts();
    const std::optional<double> candidate_pairs =
        shortcuts != nullptr ? shortcuts->coarse_candidate_pairs() : std::nullopt;
    const int64_t k = shape_.question.k;
    if (!candidate_pairs || operand_k_ == k || stay.held_rows() == 0) return;
    if (!shortcuts->are_forced() &&
        (request.batch.rows.rows < least_coarse_queries || stay.held_rows() < least_coarse_queries))
        return;
    operand_k_ = k;

    ScanRequest few = request;
    few.batch.rows.rows = std::min(request.batch.rows.rows, trial_queries);
    few.limits = request.limits.first(std::min<size_t>(request.limits.size(), trial_queries));
    few.progress = {};
    uploaded_batch_.reset();
    const Sweep::Trial trial =
        Sweep(*device_, shape_, few, true, most_span_pairs_)
            .try_coarse(static_cast<int>(stay.first_slot), static_cast<int>(stay.held_rows()));
    const auto rows = static_cast<double>(stay.held_rows());
    const double cost =
        (trial.candidates - static_cast<double>(k)) * *candidate_pairs + trial.missed_share * rows;
    set_coarse(shortcuts->are_forced() || cost < coarse_saving * share * rows);
}

void DeviceBackend::set_coarse(bool is_coarse) {
    if (device_->shortcuts()->is_coarse() == is_coarse) return;
    device_->shortcuts()->set_coarse(is_coarse);
    uploaded_batch_.reset();
    ++edition_;
}

bool DeviceBackend::is_joined(const ScanRequest& request, const Residence::Stay& stay) const {
    return request.is_self_join && stay.fits && stay.first_slot == 0 && device_->shortcuts() != nullptr &&
           footprint(shape_).joins(request.batch.rows.rows);
}

bool DeviceBackend::join(const ScanRequest& request, Residence::Stay& stay, ScanOutcome& outcome) {
    if (!device_->shortcuts()->is_symmetric()) return false;
    // The device remembers what it measured of the last span, and other runs may have been prepared since.
    stay.edition = -1;
    refresh(request, stay, true);
    const int64_t edition = edition_;
    choose_operand(request, stay, 0.6);
    if (edition_ != edition) refresh(request, stay, true);

    stay.edition = -1;
    uploaded_batch_.reset();
    Sweep sweep(*device_, shape_, request, true, most_span_pairs_);
    const std::optional<bool> is_finished = sweep.join();
    if (!is_finished) return false;
    if (*is_finished) outcome.finished.end += stay.held_rows();
    sweep.finish(outcome);
    return true;
}

bool DeviceBackend::sweep_quickly(const ScanRequest& request, const Residence::Stay& stay,
                                  ScanOutcome& outcome) {
    QuickSweep quick(*device_, shape_, request, stay.first_slot, stay.held_rows());
    const bool takes_shortcuts = device_->shortcuts() != nullptr && device_->shortcuts()->are_forced();
    if (!quick.applies() || takes_shortcuts || scans_until_quick_-- > 0) return false;
    const std::optional<int64_t> reranked = quick.run(is_new(request.batch));
    scans_until_quick_ = reranked ? 0 : scans_without_quick;
    if (!reranked) return false;
    outcome.finished.end += stay.held_rows();
    outcome.reranked_pairs = *reranked;
    if (request.progress) request.progress(stay.held_rows() * request.batch.rows.rows);
    return true;
}

void DeviceBackend::sweep(const ScanRequest& request, ChunkRun& run, Residence::Stay& stay,
                          ScanOutcome& outcome, std::vector<Sweep::Party> parties) {
    const int64_t rows = run.rows().size();
    const int64_t held = stay.held_rows();
    std::optional<Uploader> uploader;
    if (held < rows) {
        run.skip(held);
        uploader.emplace(*device_, run, rows - held, RowRange{stay.first_slot + held, residence_.slots()});
    }
    Sweep sweep(*device_, shape_, request, is_new(request.batch), most_span_pairs_);
    if (!parties.empty()) {
        set_coarse(false);
        stay.edition = -1;
        uploaded_batch_.reset();
        sweep.set_parties(std::move(parties));
    }
    sweep_held(sweep, request, stay, rows, outcome);
    if (uploader && outcome.finished.size() == held) sweep_arriving(sweep, *uploader, rows, stay, outcome);
    sweep.finish(outcome);
    if (sweep.missed_share() <= most_missed_share || device_->shortcuts()->are_forced()) return;
    have_guesses_failed_ = !device_->shortcuts()->is_coarse();
    set_coarse(false);
}

void DeviceBackend::sweep_held(Sweep& sweep, const ScanRequest& request, const Residence::Stay& stay,
                               int64_t rows, ScanOutcome& outcome) const {
    for (auto end = stay.span_ends.begin(); end != stay.span_ends.end() && !sweep.told_to_end(); ++end) {
        const int64_t done = outcome.finished.size();
        const int64_t most =
            std::min(sweep.max_span_rows(), sweep.has_parties() ? sweep.max_prepare_rows() : max_count);
        while (end + 1 != stay.span_ends.end() && end[1] - done <= most) ++end;
        const auto slot = static_cast<int>(stay.first_slot + done);
        const auto span = static_cast<int>(*end - done);
        const bool is_guessed =
            done == 0 && span >= rows / 4 && !sweep.has_parties() && guesses(request, span);
        if (!(is_guessed ? sweep.filter_by_guesses(slot, span, span == rows) : sweep.filter(slot, span)))
            return;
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
    footprint.preferred_batch_rows = std::min(waves * wave_queries, divide_up(288 * mebibyte, query_bytes));
}

std::unique_ptr<Backend> make_device_backend(std::unique_ptr<Device> device) {
    return std::make_unique<DeviceBackend>(std::move(device));
}

}  // namespace knn::device
