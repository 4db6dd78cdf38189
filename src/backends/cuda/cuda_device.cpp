// The CUDA back end: a Launcher, and its shortcuts.

#include <fmt/format.h>

#include "backends/cuda/error_model.hpp"
#include "backends/cuda/launcher.hpp"
#include "backends/cuda/tree_executor.hpp"
#include "core/error.hpp"
#include "scan/filter/shortcuts.hpp"

namespace knn::cuda {
namespace {

class ShortcutLauncher final : public Launcher, private device::Shortcuts {
public:
    ShortcutLauncher(int index, CudaOptions options)
        : Launcher(index, options), Shortcuts(options.shortcuts) {}

    [[nodiscard]] device::Shortcuts* shortcuts() override {
        return has_filter() && are_allowed() ? this : nullptr;
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        Footprint footprint = Launcher::footprint(shape);
        const Filter filter = choose_filter(shape, kernel_, options_);
        if (filter.kernel != CudaKernel::exact)
            footprint.joined_rows =
                rows_to_join(filtered_pairs(filter, shape.columns), 0.25, shape.question.k);
        return footprint;
    }

private:
    void guess(Members members, int64_t rank) override {
        settle_as(members, {.rank = rank, .optimism = optimism(), .sets_aside = true});
    }

    void find_missed(int queries) override {
        work_->queries.capacity = static_cast<int>(device::candidate_capacity(space_.k));
        gpu_.run(cuda::find_missed, space_, work_->queries, queries, work_->missed, work_->tally);
    }

    void gather_missed(int count) override {
        gpu_.run(gather_queries, work_->operand, set({Roster::missed, 0, count}), work_->retried_operand);
    }

    std::vector<int> download_missed(int count, std::span<Neighbor> lists) override {
        cudaPointerAttributes memory{};
        check(cudaPointerGetAttributes(&memory, lists.data()), "downloading");
        if (memory.devicePointer == nullptr) return {};
        gpu_.run(send_lists, space_, work_->queries, set({Roster::missed, 0, count}),
                 static_cast<Neighbor*>(memory.devicePointer));
        std::vector<int> queries(count);
        copy(queries.data(), work_->missed, count * int64_t{sizeof(int)}, gpu_.stream());
        gpu_.synchronize();
        return queries;
    }

    [[nodiscard]] int seeded_queries() const override {
        return filter_.kernel == CudaKernel::wgmma ? wgmma_wave_queries(gpu_.launch()) : 0;
    }

    void seed(Members members, TileSet tiles, int run) override {
        gpu_.run(filter_wgmma,
                 FilterWork{work_->operand, set(members), work_->queries, held_->train, tiles, run});
    }

    [[nodiscard]] bool is_symmetric() const override { return is_symmetric_; }

    const std::byte* stored_rows(int64_t first_slot) override {
        return held_->train.points.rows.row(first_slot);
    }

    // From here until find_missed(), a quarter of the candidates' memory holds the hits of one band.
    void keep_only_thresholds(int queries, double share) override {
        work_->queries.capacity = static_cast<int>(device::candidate_capacity(space_.k) / 4 * 3);
        gpu_.run(cuda::keep_only_thresholds, work_->queries, queries,
                 static_cast<int>(share * work_->queries.capacity), work_->tally);
    }

    void order_in_bands(int rows, int band_rows) override {
        gpu_.run([&](Launch launch) {
            check(prepare_in_bands(launch, space_, held_->train, rows, band_rows, work_->queries.thresholds,
                                   min_scale_, held_->scratch),
                  "sorting rows");
        });
    }

    void filter_band(RowRange rows, TileSet tiles) override {
        const Queries& all = work_->queries;
        const Train& train = held_->train;
        const int64_t taken = all.first_candidate(static_cast<int>(request_->batch.rows.rows));
        // The batch's own cuts, and its last roster, are idle meanwhile.
        Band band{all, static_cast<int>(rows.begin), static_cast<int>(rows.size())};
        band.queries.admission.query_groups = train.groups + band.first;
        band.queries.capacity =
            static_cast<int>(std::min((candidate_room() - taken) / band.count, device::max_count));
        band.queries.counts = work_->hopeless;
        band.queries.places += taken;
        band.queries.values += taken;
        const Operand operand{train.operand.panel(band.first / panel_rows, 0), train.operand.type,
                              train.operand.columns};
        gpu_.run([&](Launch launch) {
            aim_band(launch, space_, band, all, train);
            filter_.enqueue(launch, space_.certificate,
                            {operand, {nullptr, 0, band.count}, band.queries, train, tiles});
            offer_hits(launch, space_, band, all, train, work_->tally);
        });
    }

    void settle_offers(Members members) override {
        settle_as(members,
                  {.rank = space_.k, .optimism = optimism(), .sets_aside = true, .are_bounded = true});
    }

    [[nodiscard]] int local_centres() const override { return local_centres_; }

    void find_homes(int queries) override {
        gpu_.run(cuda::find_homes, space_, work_->queries, queries, local_centres_,
                 4 * tightness(held_->sizes.columns), work_->homes);
    }

    void move_to(int centre) override { space_.centre = held_->centre + centre * held_->sizes.columns; }

    void call_home(int queries, uint64_t centres) override {
        gpu_.run(cuda::call_home, space_, work_->queries, queries, work_->homes, centres, work_->missed,
                 work_->tally);
    }

    /// int8's bounds allow for rounding errors that all point the same way. In truth they point anywhere, and
    /// the level is within a few parts in √columns of the middle.
    [[nodiscard]] float optimism() const {
        if (!is_coarse() && space_.feigned_doubt == 0) return 0;
        return (1 - 3 / std::sqrt(static_cast<float>(held_->sizes.columns))) / 2;
    }

    [[nodiscard]] std::optional<double> coarse_candidate_pairs() const override {
        if (!int8_doubt_) return std::nullopt;
        // As measured on Hopper: a re-rank, which divides under cosine, and the hits that lead up to it.
        return (held_->sizes.cosine ? 1600 : 540) + 290000 / static_cast<double>(held_->sizes.columns);
    }

    [[nodiscard]] bool is_coarse() const override { return int8_doubt_ && filter_.type == OperandType::int8; }

    void set_coarse(bool is_coarse) override {
        filter_.type = is_coarse ? OperandType::int8 : OperandType::float16;
        space_.certificate = filter_.certificate({{space_.certificate.metric}, held_->sizes.columns});
        for (Operand* operand : {&held_->train.operand, &work_->operand, &work_->retried_operand})
            set_type(*operand);
    }

    void feign_coarse() override { space_.feigned_doubt = is_coarse() ? 0 : int8_doubt_.value_or(0); }
};

}  // namespace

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

}  // namespace knn::cuda

std::unique_ptr<knn::Backend> knn::make_cuda_backend(int device_index, CudaOptions options) {
    auto filter =
        device::make_device_backend(std::make_unique<cuda::ShortcutLauncher>(device_index, options));
    return tree::with_trees(std::move(filter),
                            tree::make_device_engine(cuda::make_tree_executor(device_index)));
}
