#pragma once

#include <algorithm>
#include <array>
#include <thread>

#include "backends/cuda/cuda_backend.hpp"
#include "backends/cuda/gpu.hpp"
#include "backends/cuda/pinned_pool.hpp"
#include "backends/cuda/workspace.hpp"
#include "scan/filter/device.hpp"

namespace knn::cuda {

using device::Members;
using device::Roster;

/// The best that the options allow and that passes the check of the error model. Throws Error.
CudaKernel usable_kernel(Gpu& gpu, CudaOptions options);

/// The plain steps of a search as CUDA launches.
class Launcher : public device::Device {
public:
    Launcher(int index, CudaOptions options)
        : options_(options),
          gpu_(index, options.ring),
          kernel_(usable_kernel(gpu_, options)),
          pinned_(index),
          arrays_(make_cuda_arrays(index)) {}
    ~Launcher() override { gpu_.quiesce(); }

    [[nodiscard]] double pair_seconds(const Shape& shape) const override {
        return Throughput::seconds /
               filtered_pairs(choose_filter(shape, kernel_, options_), shape.columns, 10);
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        Footprint footprint = memory_footprint(shape, choose_filter(shape, kernel_, options_));
        device::add_preferences(footprint, shape, wgmma_wave_queries(gpu_.launch()));
        return footprint;
    }

    HostBuffer allocate_host(int64_t bytes) override { return pinned_.allocate(bytes); }
    [[nodiscard]] std::string filter_name() const override { return filter_.name(); }
    [[nodiscard]] bool has_filter() const override { return filter_.kernel != CudaKernel::exact; }

    int64_t configure(const Shape& shape, const Sizes& sizes, RowsView sample) override {
        gpu_.select();
        const Filter largest = choose_filter(shape, kernel_, options_);
        const SideSizes wanted(Side::train, shape, largest, sizes.device_rows);
        // What is there goes first, or both would have to fit.
        if (work_ && work_->sizes != SideSizes(Side::query, shape, largest, sizes.batch_rows)) work_.reset();
        if (!held_ || held_->sizes != wanted) {
            held_.reset();
            held_ = std::make_unique<HeldRows>(wanted);
        }
        const Tuning tuning = tune(shape, largest, options_, sample);
        filter_ = tuning.filter;
        min_scale_ = tuning.min_scale;
        int8_doubt_ = tuning.int8_doubt;
        is_symmetric_ = tuning.is_symmetric;
        space_ = {filter_.certificate(shape), held_->centre, tuning.frame.scale};
        set_type(held_->train.operand);
        copy(held_->centre, tuning.frame.centre.data(), shape.columns * int64_t{sizeof(double)},
             gpu_.stream());
        copy(held_->centre + shape.columns, tuning.local_centres.data(),
             std::ssize(tuning.local_centres) * int64_t{sizeof(double)}, gpu_.stream());
        local_centres_ = static_cast<int>(std::ssize(tuning.local_centres) / shape.columns);
        gpu_.synchronize();
        ask(shape, sizes.batch_rows);
        return sizes.device_rows;
    }

    void ask(const Shape& shape, int64_t batch_rows) override {
        const Filter largest = choose_filter(shape, kernel_, options_);
        const int64_t room = work_ ? std::max(work_->sizes.rows, batch_rows) : 0;
        if (!work_ || work_->sizes != SideSizes(Side::query, shape, largest, room)) {
            gpu_.select();
            work_.reset();
            work_ = std::make_unique<Workspace>(SideSizes(Side::query, shape, largest, batch_rows));
        }
        space_.k = shape.question.k;
        set_type(work_->operand);
        set_type(work_->retried_operand);
    }

    [[nodiscard]] const DeviceArrays* device_arrays() const override { return arrays_.get(); }

    [[nodiscard]] int64_t candidate_room() const override {
        return work_->sizes.rows * device::candidate_capacity(space_.k);
    }

    [[nodiscard]] device::LaunchBudget budget() const override {
        const int64_t columns = work_->sizes.columns;
        const Throughput& rates = gpu_.throughput();
        return {filtered_pairs(filter_, columns), pairs(rates.float64, columns, 64), rates.memory,
                merge_piece};
    }

    void upload_train(int64_t first_slot, RowsView rows) override {
        gpu_.select();
        copy(held_->stored + first_slot * rows.row_bytes(), rows.data, rows.bytes(), upload_stream_.get());
        // Waking from sleep would idle the bus for a good part of a chunk's time.
        cudaError_t status = cudaErrorNotReady;
        while ((status = cudaStreamQuery(upload_stream_.get())) == cudaErrorNotReady)
            std::this_thread::yield();
        check(status, "uploading rows");
    }

    void begin(const ScanRequest& request, Admission admission, int capacity) override {
        const std::span<const Neighbor> limits = request.limits;
        request_ = &request;
        is_quick_ = capacity > 0;
        gpu_.select();
        gpu_.set_brief(is_quick_);
        copy(work_->tally, &work_->host_tallies[1], sizeof(Tally), gpu_.stream());
        copy(work_->queries.limits, limits.data(), static_cast<int64_t>(limits.size_bytes()), gpu_.stream());
        has_limits_ = !limits.empty();
        space_.feigned_doubt = 0;
        space_.centre = held_->centre;
        space_.shares_scale = is_symmetric_ && request.is_self_join;
        // One of k + 1 equal rows may be the query itself.
        const bool keeps_all = request.collector != nullptr || admission.is_grouped();
        held_->train.useful_repeats = keeps_all ? INT_MAX : static_cast<int>(space_.k);
        if (admission.is_grouped())
            copy(work_->groups, admission.query_groups, request.batch.rows.rows * int64_t{sizeof(int32_t)},
                 gpu_.stream());
        work_->queries.admission = {admission.first_own_row, admission.grouping, work_->groups,
                                    held_->groups};
        work_->queries.capacity =
            is_quick_ ? capacity : static_cast<int>(device::candidate_capacity(space_.k));
    }

    void set_row_offset(int64_t offset) override { held_->train.row_offset = offset; }

    void load_groups(int first_slot, int rows) override {
        const int64_t offset = work_->queries.admission.first_grouped_row = held_->train.row_offset;
        copy(held_->groups + first_slot, request_->row_groups + offset + first_slot,
             rows * int64_t{sizeof(int32_t)}, gpu_.stream());
        gpu_.run(place_groups, held_->train, held_->groups, first_slot,
                 static_cast<int>(round_up(rows, tile_rows)));
    }

    void upload_queries(Members members, RowsView batch) override {
        gpu_.upload(work_->stored + members.first * batch.row_bytes(), batch.row(members.first),
                    members.count * batch.row_bytes());
    }

    void prepare_queries(Members members) override {
        gpu_.run(cuda::prepare_queries, space_, work_->queries, work_->operand, set(members), min_scale_,
                 work_->tally);
    }

    void prepare_train(int first_slot, int rows) override {
        gpu_.run([&](Launch launch) {
            check(cuda::prepare_train(launch, space_, held_->train, first_slot, rows, min_scale_,
                                      held_->scratch, work_->tally),
                  "sorting rows");
        });
    }

    void reset_lists(Members members) override {
        gpu_.run(cuda::reset_lists, space_, work_->queries, set(members), has_limits_);
    }

    void gather_retried(int count) override {
        gpu_.run(gather_queries, work_->operand, set({Roster::retried, 0, count}), work_->retried_operand);
    }

    void begin_stage() override {
        check(cudaMemsetAsync(&work_->tally->stage, 0, sizeof(StageTally), gpu_.stream()), "searching");
    }

    void filter(Members members, TileSet tiles) override {
        const Operand operand = members.roster == Roster::all ? work_->operand : work_->retried_operand;
        gpu_.run([&](Launch launch) {
            filter_.enqueue(launch, space_.certificate,
                            {operand, set(members), work_->queries, held_->train, tiles});
        });
    }

    void settle(Members members) override {
        int* roster = members.roster == Roster::retried ? work_->hopeless : work_->retried;
        settle_as(members, {.rank = space_.k, .overflowed = is_quick_ ? nullptr : roster});
    }

    void rerank(Members members, int min_count) override {
        gpu_.run(cuda::rerank, space_, work_->queries, set(members), held_->train, min_count, work_->tally);
    }

    void exact_scan(Members members, TileSet tiles) override {
        gpu_.run(cuda::exact_scan, space_, work_->queries, set(members), held_->train, tiles, work_->tally);
    }

    void merge(Members members, int min_count, int begin, int end) override {
        gpu_.run(merge_candidates, space_, work_->queries, set(members), held_->train.row_offset, min_count,
                 begin, end);
    }

    void collect(Members members) override {
        const std::span<Pair> landing = request_->room_for_pairs();
        auto* pairs = reinterpret_cast<Pair*>(work_->queries.lists);
        const int64_t room = std::min(std::ssize(landing), work_->sizes.rows * space_.k);
        for (int64_t found = INT64_MAX; found > room;) {
            check(cudaMemsetAsync(&work_->tally->collected, 0, sizeof(Tally::collected), gpu_.stream()),
                  "searching");
            gpu_.run(collect_candidates, work_->queries, set(members), pairs, room, work_->tally);
            found = static_cast<int64_t>(wait().collected);
            const std::span<Pair> landed = landing.first(std::min(found, room));
            copy(landed.data(), pairs, std::ssize(std::as_bytes(landed)), gpu_.stream());
            gpu_.synchronize();
            request_->collector->take_many(landed, held_->train.row_offset);
        }
    }

    void download(Members members, std::span<Neighbor> lists) override {
        const int64_t first = members.first * space_.k;
        gpu_.download(&lists[first], work_->queries.lists + first,
                      members.count * space_.k * int64_t{sizeof(Neighbor)});
    }

    void await_download(int number) override { gpu_.await_download(number); }

    Tally wait() override {
        copy(&work_->host_tallies[0], work_->tally, sizeof(Tally), gpu_.stream());
        gpu_.synchronize();
        return work_->host_tallies[0];
    }

    void quiesce() noexcept override { gpu_.quiesce(); }
    double take_longest_launch_seconds() override { return gpu_.take_longest_launch_seconds(); }

protected:
    void settle_as(Members members, Settling how) {
        if (request_->collector != nullptr) how.rank = INT64_MAX;
        gpu_.run(cuda::settle, space_, work_->queries, set(members), held_->train, how, work_->tally);
    }

    /// Its rows are no longer than those that it was allocated for.
    void set_type(Operand& operand) const {
        operand = {operand.data, filter_.type, static_cast<int>(held_->sizes.columns)};
    }

    /// Each pair has a fixed cost too, so few columns are no quicker than `least`.
    static double pairs(double throughput, int64_t columns, int64_t least) {
        return throughput / static_cast<double>(std::max(columns, least));
    }

    /// `least` is the float32 kernel's. It is about 10 as a rule, and launches allow for many hits.
    [[nodiscard]] double filtered_pairs(Filter filter, int64_t columns, int64_t least = 16) const {
        const Throughput& rates = gpu_.throughput();
        return filter.uses_tensor_cores() ? pairs(rates.tensor_cores, columns, 4 * least)
                                          : pairs(rates.float32, columns, least);
    }

    [[nodiscard]] QuerySet set(Members members) const {
        const std::array<const int*, 4> ids{nullptr, work_->retried, work_->hopeless, work_->missed};
        return {ids.at(static_cast<size_t>(members.roster)), members.first, members.count};
    }

    CudaOptions options_;
    Gpu gpu_;
    CudaKernel kernel_;
    PinnedPool pinned_;
    std::unique_ptr<DeviceArrays> arrays_;
    Stream upload_stream_ = make_stream();

    std::unique_ptr<HeldRows> held_;
    std::unique_ptr<Workspace> work_;
    Filter filter_;
    Space space_;
    float min_scale_ = min_row_scale;
    std::optional<float> int8_doubt_;
    int local_centres_ = 0;
    bool is_symmetric_ = true;
    const ScanRequest* request_ = nullptr;
    bool has_limits_ = false;
    bool is_quick_ = false;
};

}  // namespace knn::cuda
