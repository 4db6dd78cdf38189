// An OpenCL device with float64: every step is a kernel.

#include "backends/opencl/filtering_device.hpp"
#include "scan/copies.hpp"
#include "scan/filter/shortcuts.hpp"

namespace knn::opencl {
namespace {

using device::Members;
using device::tile_rows;

class Float64Device final : public FilteringDevice, private device::Shortcuts {
public:
    Float64Device(std::unique_ptr<Gpu> gpu, std::optional<bool> shortcuts)
        : FilteringDevice(std::move(gpu)), Shortcuts(shortcuts) {}

    [[nodiscard]] device::Shortcuts* shortcuts() override {
        return has_filter() && are_allowed() ? this : nullptr;
    }

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        Footprint footprint = FilteringDevice::footprint(shape);
        if (shape.aim != Aim::nearest) footprint.host_fixed_bytes += window_candidates * 44;
        footprint.host_fixed_bytes += Copies::sample_bytes();
        footprint.host_bytes_per_chunk_row += Copies::bytes_per_row;
        footprint.device_bytes_per_row += divide_up(2 * staged_row_bytes(shape), rows_per_staged_row);
        if (operand_columns(shape) > 0) {
            footprint.joined_rows =
                rows_to_join(LaunchSizer::wanted_seconds / pair_seconds(shape), 4, shape.question.k);
        }
        return footprint;
    }

    int64_t configure(const Shape& shape, const Sizes& sizes, RowsView sample) override {
        staging_ = {};
        FilteringDevice::configure(shape, sizes, sample);
        staged_rows_ = std::min(sizes.device_rows / rows_per_staged_row, sizes.chunk_rows);
        for (Staging& staging : staging_)
            staging.memory = gpu().make_buffer(staged_rows_ * staged_row_bytes(shape));
        std::vector<double> centre = frame().centre;
        centre.resize(round_up(shape.columns, distance_lanes));
        gpu().write<double>(Buffer::centre, 0, centre);
        return sizes.device_rows;
    }

    // OpenCL does not let one queue write a buffer that another's kernels read, whatever the ranges. So rows
    // cross the bus into a staging buffer while kernels run, and the kernels' own queue copies them on from
    // there.
    void upload_train(int64_t first_slot, RowsView rows) override {
        Copies copies;
        copies.count(rows, 1);
        const std::vector<int32_t> none(copies.are_found() ? 0 : rows.rows);
        const std::span counts = copies.are_found() ? copies.counts() : none;
        for (int64_t done = 0; done < rows.rows; done += staged_rows_) {
            const RowsView piece = rows.slice({done, std::min(done + staged_rows_, rows.rows)});
            std::swap(staging_[0], staging_[1]);
            Staging& staging = staging_[0];
            cl_event event = staging.emptied.get();
            if (event != nullptr) check(cl().WaitForEvents(1, &event), "uploading rows");
            const auto write = [&](int64_t offset, const void* data, int64_t bytes) {
                check(cl().EnqueueWriteBuffer(upload_queue_.get(), staging.memory.get(), CL_TRUE, offset,
                                              bytes, data, 0, nullptr, nullptr),
                      "uploading rows");
            };
            write(0, piece.data, piece.bytes());
            write(piece.bytes(), &counts[done], piece.rows * Copies::bytes_per_row);
            check(cl().Finish(upload_queue_.get()), "uploading rows");
            const auto pass_on = [&](int64_t offset, Buffer to, int64_t row_bytes, cl_event* passed) {
                check(cl().EnqueueCopyBuffer(gpu().queue(), staging.memory.get(), gpu().buffer(to), offset,
                                             (first_slot + done) * row_bytes, piece.rows * row_bytes, 0,
                                             nullptr, passed),
                      "uploading rows");
            };
            pass_on(0, Buffer::train_rows, rows.row_bytes(), nullptr);
            pass_on(piece.bytes(), Buffer::train_copies, Copies::bytes_per_row, &event);
            staging.emptied.reset(event);
            check(cl().Flush(gpu().queue()), "uploading rows");
        }
    }

    void begin(const ScanRequest& request, Admission admission, int capacity) override {
        FilteringDevice::begin(request, admission, capacity);
        gpu().write(Buffer::limits, 0, request.limits);
    }

    void upload_queries(Members members, RowsView batch) override {
        const int64_t offset = members.first * batch.row_bytes();
        const int64_t bytes = members.count * batch.row_bytes();
        if (batch.data != nullptr)
            return gpu().write(Buffer::query_rows, offset, std::span(batch.data + offset, bytes));
        check(cl().EnqueueCopyBuffer(
                  gpu().queue(), gpu().buffer(Buffer::train_rows), gpu().buffer(Buffer::query_rows),
                  first_query_slot_ * batch.row_bytes() + offset, offset, bytes, 0, nullptr, nullptr),
              "copying queries");
    }

    void prepare_queries(Members members) override {
        gpu().run(Kernel::prepare_queries, parameters(members), divide_up(members.count, group()));
    }

    void prepare_train(int first_slot, int rows) override {
        gpu().run(Kernel::prepare_train, parameters({.first = first_slot, .count = rows}),
                  round_up(rows, tile_rows) / group());
    }

    void reset_lists(Members members) override {
        gpu().run(Kernel::reset_lists, parameters(members), members.count);
    }

    void rerank(Members members, int min_count) override {
        Parameters launch = parameters(members);
        launch.min_count = min_count;
        // Where queries are too few to fill the device, several groups share each.
        const int64_t shares = std::min<int64_t>(
            divide_up(int64_t{32} * gpu().compute_units(), members.count), launch.capacity / group());
        gpu().run(Kernel::rerank, launch, shares * members.count);
    }

    void exact_scan(Members members, device::TileSet tiles) override {
        gpu().run(Kernel::exact_scan, parameters(members, tiles),
                  int64_t{members.count} * tiles.count * (tile_rows / group()), &exact_sizer(),
                  work(members, tiles));
    }

    void merge(Members members, int min_count, int begin, int end) override {
        Parameters launch = parameters(members);
        launch.min_count = min_count;
        launch.begin = begin;
        launch.end = end;
        gpu().run(Kernel::merge, launch, members.count);
    }

    /// The host reads the candidates where they are, for a window of consecutive queries at a time.
    void collect(Members members) override {
        const int64_t capacity = parameters().capacity;
        const std::vector<int> queries = read_roster(members);
        for (auto begin = queries.begin(), end = begin; begin != queries.end(); begin = end) {
            end = std::lower_bound(begin, queries.end(), *begin + divide_up(window_candidates, capacity));
            std::vector<int> counts(end[-1] - *begin + 1);
            gpu().read<int>(Buffer::counts, *begin, counts);
            if (std::ranges::max(counts) == 0) continue;
            std::vector<uint32_t> places(counts.size() * capacity);
            std::vector<double> keys(places.size());
            gpu().read<uint32_t>(Buffer::places, *begin * capacity, places);
            gpu().read<double>(Buffer::values, *begin * capacity, keys);
            std::vector<Pair> pairs;
            for (const int query : std::span(begin, end)) {
                const int64_t first = (query - *begin) * capacity;
                for (int i = 0; i < counts[query - *begin]; ++i)
                    pairs.push_back({keys[first + i], query, places[first + i]});
                counts[query - *begin] = 0;
            }
            gpu().write<int>(Buffer::counts, *begin, counts);
            gpu().write<int>(Buffer::settled_counts, *begin, counts);
            request().collector->take_many(pairs, parameters().row_offset);
        }
    }

    void download(Members members, std::span<Neighbor> lists) override {
        const int64_t k = shape().question.k;
        gpu().read(Buffer::lists, members.first * k, lists.subspan(members.first * k, members.count * k));
    }

private:
    static constexpr int64_t rows_per_staged_row = 16;
    static constexpr int64_t window_candidates = 1 << 17;

    struct Staging {
        Memory memory;
        Event emptied;
    };

    [[nodiscard]] int group() const { return gpu().sizes().group; }

    /// The row, and the count of its earlier copies.
    static int64_t staged_row_bytes(const Shape& shape) {
        return shape.columns * element_bytes(shape.train_type) + Copies::bytes_per_row;
    }

    void guess(Members members, int64_t rank) override { settle_at(members, rank, true); }

    void find_missed(int queries) override {
        Parameters launch = parameters({.count = queries});
        launch.next_roster = roster_start(device::Roster::missed);
        gpu().run(Kernel::find_missed, launch, divide_up(queries, group()));
    }

    [[nodiscard]] bool is_symmetric() const override { return has_symmetric_frame(); }

    const std::byte* stored_rows(int64_t first_slot) override {
        first_query_slot_ = first_slot;
        return nullptr;
    }

    void keep_only_thresholds(int queries, double share) override {
        Parameters launch = parameters({.count = queries});
        launch.min_count = static_cast<int>(share * launch.capacity);
        gpu().run(Kernel::keep_only_thresholds, launch, divide_up(queries, group()));
    }

    // Beside float32 arithmetic a second cut costs little, so the rows keep their order.
    void filter_band(RowRange band, device::TileSet tiles) override {
        filter_mirrored({.first = static_cast<int>(band.begin), .count = static_cast<int>(band.size())},
                        tiles, static_cast<int>(band.end));
    }

    void settle_offers(Members members) override { guess(members, shape().question.k); }

    /// For a batch without data.
    int64_t first_query_slot_ = 0;
    Queue upload_queue_ = gpu().make_queue();
    std::array<Staging, 2> staging_;
    int64_t staged_rows_ = 1;
};

}  // namespace

std::unique_ptr<device::Device> make_float64_device(std::unique_ptr<Gpu> gpu, std::optional<bool> shortcuts) {
    return std::make_unique<Float64Device>(std::move(gpu), shortcuts);
}

}  // namespace knn::opencl
