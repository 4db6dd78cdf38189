// The CUDA back end: which rows are on the device, and when. Sweep does the searching.

#include "backend/cuda/cuda_backend.hpp"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "backend/cuda/error_model.hpp"
#include "backend/cuda/pinned_pool.hpp"
#include "backend/cuda/sweep.hpp"
#include "backend/cuda/uploader.hpp"
#include "core/error.hpp"

namespace knn::cuda {
namespace {

/// A run that stays on the device. Its rows were sorted in spans, so a scan can end only where one does.
struct ResidentRun {
    int64_t first_slot = 0;
    std::vector<int64_t> span_ends;
};

CudaKernel usable_kernel(Gpu& gpu, CudaOptions options) {
    const CudaKernel kernel = options.kernel.value_or(gpu.best_kernel());
    const Filter filter{kernel, OperandType::float16};
    if (kernel < gpu.best_kernel()) {
        throw Error(fmt::format("CUDA device {} cannot run the {} filter. Unset KNN_CUDA_KERNEL.",
                                gpu.index(), filter.name()));
    }
    if (!filter.uses_tensor_cores() || measure_tensor_core_error(gpu, kernel) <= 1) return kernel;
    if (!options.kernel) return CudaKernel::float32;
    throw Error(fmt::format(
        "the {} filter errs more on CUDA device {} than an exact search allows. Unset KNN_CUDA_KERNEL.",
        filter.name(), gpu.index()));
}

class CudaBackend final : public Backend {
public:
    CudaBackend(int device, CudaOptions options)
        : options_(options), gpu_(device), kernel_(usable_kernel(gpu_, options)), pinned_(device) {}

    [[nodiscard]] Footprint footprint(const Shape& shape) const override;
    HostBuffer allocate_host(int64_t bytes) override { return pinned_.allocate(bytes); }
    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override;
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override;
    [[nodiscard]] std::string filter_name() const override { return tuning_.filter.name(); }

private:
    Sweep begin_sweep(const ScanRequest& request);
    void sweep_resident(const ScanRequest& request, const ResidentRun& resident, ScanOutcome& outcome);
    void sweep_arriving(const ScanRequest& request, ChunkRun& run, ScanOutcome& outcome);

    CudaOptions options_;
    Gpu gpu_;
    CudaKernel kernel_;
    PinnedPool pinned_;
    Stream upload_stream_ = make_stream();

    Shape shape_;
    bool keep_runs_ = false;
    Tuning tuning_;
    std::optional<Workspace> workspace_;
    std::optional<RowRange> uploaded_batch_;
    std::map<std::pair<int64_t, int64_t>, ResidentRun> resident_;
    int64_t resident_slots_ = 0;
};

Footprint CudaBackend::footprint(const Shape& shape) const {
    Footprint footprint = WorkspaceSizes(shape, choose_filter(shape, kernel_, options_), {}).footprint();
    footprint.host_fixed_bytes = shape.columns * static_cast<int64_t>(sizeof(double));
    footprint.preferred_chunk_rows =
        divide_up(32 * mebibyte, shape.columns * element_bytes(shape.train_type));
    // A batch must be large enough to hide the first upload of the training rows, and small enough that
    // reading the first and writing the last, which nothing hides, are quick.
    const int64_t wave = wgmma_wave_queries(gpu_.launch());
    const int64_t host_bytes = shape.columns * element_bytes(shape.query_type) +
                               shape.question.k * static_cast<int64_t>(sizeof(Neighbor));
    const int64_t waves = std::clamp<int64_t>(128 * mebibyte / (host_bytes * wave), 4, 12);
    footprint.preferred_batch_rows = std::min(waves * wave, divide_up(512 * mebibyte, host_bytes));
    return footprint;
}

void CudaBackend::configure(const Shape& shape, const Sizes& sizes, RowsView sample) {
    gpu_.select();
    const Filter filter = choose_filter(shape, kernel_, options_);
    const WorkspaceSizes wanted(shape, filter, sizes);
    if (!workspace_ || workspace_->sizes != wanted) workspace_.emplace(wanted);

    shape_ = shape;
    keep_runs_ = sizes.resident;
    tuning_ = tune(shape, filter, options_, sample);
    workspace_->set_operand_type(tuning_.filter.type);
    copy(workspace_->centre, tuning_.frame.centre.data(),
         shape.columns * static_cast<int64_t>(sizeof(double)), gpu_.stream());
    uploaded_batch_.reset();
    resident_.clear();
    resident_slots_ = 0;
    gpu_.synchronize();
    gpu_.take_longest_launch_seconds();
}

Sweep CudaBackend::begin_sweep(const ScanRequest& request) {
    const Batch& batch = request.batch;
    const RowRange numbers{batch.first_row, batch.first_row + batch.rows.rows};
    const bool upload = std::exchange(uploaded_batch_, numbers) != numbers;
    workspace_->queries.first_self_row = shape_.question.exclude_self ? batch.first_row : -1;
    const Space space{tuning_.filter.certificate(shape_), workspace_->centre, tuning_.frame.scale,
                      shape_.question.k};
    return {{gpu_, *workspace_, tuning_.filter, space, tuning_.min_scale, batch, request.progress},
            upload,
            request.limits};
}

void CudaBackend::sweep_resident(const ScanRequest& request, const ResidentRun& resident,
                                 ScanOutcome& outcome) {
    workspace_->train.row_offset = outcome.finished.begin - resident.first_slot;
    Sweep sweep = begin_sweep(request);
    for (auto end = resident.span_ends.begin(); end != resident.span_ends.end() && !sweep.told_to_end();
         ++end) {
        const int64_t done = outcome.finished.size();
        while (end + 1 != resident.span_ends.end() && end[1] - done <= sweep.max_span_rows()) ++end;
        sweep.filter(static_cast<int>(resident.first_slot + done), static_cast<int>(*end - done));
        outcome.finished.end += *end - done;
    }
    outcome.reranked_pairs = sweep.finish(request.lists);
}

void CudaBackend::sweep_arriving(const ScanRequest& request, ChunkRun& run, ScanOutcome& outcome) {
    const RowRange rows = run.rows();
    if (resident_slots_ + rows.size() > workspace_->sizes.device_rows) {
        resident_.clear();
        resident_slots_ = 0;
    }
    ResidentRun resident{resident_slots_};
    const Ring ring{workspace_->train_rows + resident.first_slot * workspace_->train.points.rows.row_bytes(),
                    workspace_->sizes.device_rows - resident.first_slot};
    // A ring that wraps is swept a part at a time, so that the rest can fill meanwhile.
    const bool wraps = rows.size() > ring.rows;
    const int64_t ring_part = wraps ? round_up(ring.rows / 3, tile_rows) : ring.rows;

    Uploader uploader(gpu_.index(), upload_stream_.get(), run, ring);
    Sweep sweep = begin_sweep(request);
    const int64_t most_rows = std::min({ring_part, sweep.max_prepare_rows(), sweep.max_span_rows()});
    for (int64_t done = 0; done < rows.size() && !sweep.told_to_end(); done = outcome.finished.size()) {
        const Stopwatch waiting;
        const int64_t arrived = uploader.wait_for(std::min(done + tile_rows, rows.size()));
        outcome.read_wait_seconds += waiting.seconds();
        const int64_t ready =
            arrived == rows.size() ? arrived - done : (arrived - done) / tile_rows * tile_rows;
        const auto span = static_cast<int>(std::min({ready, most_rows, ring.rows - done % ring.rows}));
        const auto slot = static_cast<int>(resident.first_slot + done % ring.rows);

        workspace_->train.row_offset = rows.begin + done - slot;
        sweep.prepare(slot, span);
        sweep.filter(slot, span);
        if (wraps) {
            sweep.drain();
            uploader.release(done + span);
        } else {
            resident.span_ends.push_back(done + span);
        }
        outcome.finished.end += span;
    }
    outcome.reranked_pairs = sweep.finish(request.lists);

    if (!keep_runs_ || wraps || outcome.finished != rows) return;
    resident_slots_ += round_up(rows.size(), tile_rows);
    resident_.emplace(std::pair(rows.begin, rows.end), std::move(resident));
}

ScanOutcome CudaBackend::scan(const ScanRequest& request, ChunkRun& run) {
    gpu_.select();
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
        gpu_.quiesce();
        throw;
    }
    outcome.longest_launch_seconds = gpu_.take_longest_launch_seconds();
    return outcome;
}

}  // namespace
}  // namespace knn::cuda

std::unique_ptr<knn::Backend> knn::make_cuda_backend(int device_index, CudaOptions options) {
    return std::make_unique<cuda::CudaBackend>(device_index, options);
}
