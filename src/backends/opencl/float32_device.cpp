// An OpenCL device without float64. It filters and settles; the host keeps the stored rows and the lists, and
// does every step that needs float64.

#include <bit>
#include <cstring>
#include <utility>

#include "backends/opencl/filtering_device.hpp"
#include "core/merge.hpp"
#include "core/parallel.hpp"
#include "core/reference.hpp"
#include "core/validate.hpp"

namespace knn::opencl {
namespace {

using device::Members;
using device::tile_rows;

/// The host's copy of the training rows, which bounds how many the device holds.
constexpr int64_t held_bytes = 16 * mebibyte;
/// The candidates that are read back at once.
constexpr int64_t window_candidates = 1 << 20;

int64_t held_rows(const Shape& shape) {
    return std::max<int64_t>(2, held_bytes / (shape.columns * element_bytes(shape.train_type) * tile_rows)) *
           tile_rows;
}

/// Only queries use more than `rounded`.
struct PreparedRow {
    RoundedRow rounded{};
    KeyMap map;
    Neighbor limit = no_neighbor();
};

class Float32Device final : public FilteringDevice {
public:
    Float32Device(std::unique_ptr<Gpu> gpu, int threads)
        : FilteringDevice(std::move(gpu)), threads_(threads) {}

    [[nodiscard]] Footprint footprint(const Shape& shape) const override {
        Footprint footprint = FilteringDevice::footprint(shape);
        const int64_t capacity = device::candidate_capacity(shape.question.k);
        footprint.host_fixed_bytes +=
            held_rows(shape) * shape.columns * element_bytes(shape.train_type) +
            (int64_t{operand_columns(shape)} * tile_rows + std::max(window_candidates, capacity)) * 4 +
            threads_ * (shape.columns * 24 + capacity * 20);
        footprint.host_bytes_per_query = shape.columns * element_bytes(shape.query_type) +
                                         shape.question.k * int64_t{sizeof(Neighbor)} +
                                         int64_t{sizeof(PreparedRow) + sizeof(int)};
        return footprint;
    }

    int64_t configure(const Shape& shape, const Sizes& sizes, RowsView sample) override {
        Sizes held = sizes;
        held.device_rows = std::min(sizes.device_rows, held_rows(shape));
        FilteringDevice::configure(shape, held, sample);
        train_bytes_.resize(held.device_rows * shape.columns * element_bytes(shape.train_type));
        train_ = {train_bytes_.data(), held.device_rows, shape.columns, shape.train_type};
        rows_in_tile_.resize(held.device_rows / tile_rows);
        return held.device_rows;
    }

    void ask(const Shape& shape, int64_t batch_rows) override {
        FilteringDevice::ask(shape, batch_rows);
        queries_.resize(batch_rows);
        lists_.resize(batch_rows * shape.question.k);
    }

    void upload_train(int64_t first_slot, RowsView rows) override {
        std::memcpy(&train_bytes_[first_slot * rows.row_bytes()], rows.data, rows.bytes());
    }

    void begin(const ScanRequest& request, Admission admission, int capacity) override {
        FilteringDevice::begin(request, admission, capacity);
        admission_ = admission;
        tally_ = {};
    }

    void upload_queries(Members members, RowsView batch) override {
        query_bytes_.resize(batch.bytes());
        query_rows_ = {query_bytes_.data(), batch.rows, batch.columns, batch.type};
        std::copy_n(batch.row(members.first), members.count * batch.row_bytes(),
                    &query_bytes_[members.first * batch.row_bytes()]);
    }

    void prepare_queries(Members members) override {
        for (int first = members.first; first < members.first + members.count; first += tile_rows) {
            const RowRange range{first, std::min(first + tile_rows, members.first + members.count)};
            const std::vector<PreparedRow> tile = round_tile(Side::query, range);
            std::vector<RoundedRow> rounded(tile.size());
            std::ranges::transform(tile, rounded.begin(), &PreparedRow::rounded);
            std::ranges::copy(tile, queries_.begin() + first);
            gpu().write<RoundedRow>(Buffer::query_rounded, first, rounded);
        }
    }

    void prepare_train(int first_slot, int rows) override {
        for (int first = first_slot; first < first_slot + rows; first += tile_rows) {
            const std::vector<PreparedRow> tile =
                round_tile(Side::train, {first, std::min(first + tile_rows, first_slot + rows)});
            std::vector<RoundedRow> rounded(tile_rows);
            std::vector<CutTerms> terms(tile_rows, {INFINITY, 0, 0, 0});
            for (size_t i = 0; i < tile.size(); ++i) {
                rounded[i] = tile[i].rounded;
                terms[i] = train_cut_terms(certificate(), rounded[i]);
            }
            rows_in_tile_[first / tile_rows] = static_cast<int>(tile.size());
            gpu().write<RoundedRow>(Buffer::train_rounded, first, rounded);
            gpu().write<CutTerms>(Buffer::train_terms, first, terms);
        }
    }

    void reset_lists(Members members) override {
        for (int query = members.first; query < members.first + members.count; ++query) {
            queries_[query].limit = request().limits.empty() ? no_neighbor() : request().limits[query];
            std::ranges::fill(list_of(query), no_neighbor());
        }
        in_windows(members, [&](Window& window, std::span<const int> /*queries*/) {
            std::ranges::fill(window.thresholds, INFINITY);
            std::ranges::fill(window.counts, 0);
            return true;
        });
    }

    void rerank(Members members, int min_count) override {
        const int64_t capacity = parameters().capacity;
        in_windows(members, [&](Window& window, std::span<const int> queries) {
            const auto chosen = [&](int query) { return window.counts[query - window.first] >= min_count; };
            if (std::ranges::none_of(queries, chosen)) return false;
            std::vector<int> places(window.counts.size() * capacity);
            gpu().read<int>(Buffer::places, window.first * capacity, places);
            std::atomic<unsigned long long> pairs = 0;
            parallel_for(threads_, std::ssize(queries), [&](int64_t member, int /*thread*/) {
                const int query = queries[member];
                if (!chosen(query)) return;
                int& count = window.counts[query - window.first];
                offer(query, std::span(places).subspan((query - window.first) * capacity, count));
                pairs += std::exchange(count, 0);
            });
            tally_.reranked_pairs += pairs;
            return true;
        });
    }

    void exact_scan(Members members, device::TileSet tiles) override {
        std::vector<int> slots;
        for (int i = 0; i < tiles.count; ++i) {
            for (int row = 0; row < rows_in_tile_[tiles[i]]; ++row)
                slots.push_back(tiles[i] * tile_rows + row);
        }
        in_windows(members, [&](Window& /*window*/, std::span<const int> queries) {
            parallel_for(threads_, std::ssize(queries),
                         [&](int64_t member, int /*thread*/) { offer(queries[member], slots); });
            return true;
        });
        tally_.reranked_pairs += slots.size() * members.count;
    }

    /// rerank() and exact_scan() have done these already.
    void merge(Members /*members*/, int /*min_count*/, int /*begin*/, int /*end*/) override {}
    void collect(Members /*members*/) override {}

    void download(Members members, std::span<Neighbor> lists) override {
        const int64_t k = shape().question.k;
        std::copy_n(&lists_[members.first * k], members.count * k, &lists[members.first * k]);
    }

    device::Tally wait() override {
        tally_.stage = FilteringDevice::wait().stage;
        return tally_;
    }

private:
    /// The device's state of consecutive queries, none of which has unsettled candidates.
    struct Window {
        int first;
        std::vector<int> counts;
        std::vector<float> thresholds;
    };

    std::span<Neighbor> list_of(int query) {
        return std::span(lists_).subspan(query * shape().question.k, shape().question.k);
    }

    /// Calls `change` with each window and the members in it. If it returns true, the window goes back to the
    /// device, with thresholds that follow the limits.
    template <typename Change>
    void in_windows(Members members, Change change) {
        const Parameters launch = parameters(members);
        const std::vector<int> queries = read_roster(members);
        for (auto begin = queries.begin(), end = begin; begin != queries.end(); begin = end) {
            end =
                std::lower_bound(begin, queries.end(),
                                 *begin + std::clamp<int64_t>(window_candidates / launch.capacity, 1, 4096));
            const size_t size = end[-1] - *begin + 1;
            Window window{*begin, std::vector<int>(size), std::vector<float>(size)};
            gpu().read<int>(Buffer::counts, window.first, window.counts);
            gpu().read<float>(Buffer::thresholds, window.first, window.thresholds);
            if (change(window, std::span(begin, end))) write_back(window);
        }
    }

    void write_back(Window& window) {
        std::vector<CutTerms> terms(window.counts.size());
        for (size_t i = 0; i < terms.size(); ++i) {
            const PreparedRow& query = queries_[window.first + i];
            window.thresholds[i] = std::min(
                window.thresholds[i], level_of_key(certificate(), frame().scale, query.map, query.limit.key));
            terms[i] = query_cut_terms(certificate(), query.rounded, window.thresholds[i]);
        }
        gpu().write<int>(Buffer::counts, window.first, window.counts);
        gpu().write<int>(Buffer::settled_counts, window.first, window.counts);
        gpu().write<float>(Buffer::thresholds, window.first, window.thresholds);
        gpu().write<CutTerms>(Buffer::query_terms, window.first, terms);
    }

    /// Computes the keys of these slots, and merges them into the query's list.
    void offer(int query, std::span<const int> slots) {
        const Metric metric = certificate().metric;
        const Parameters launch = parameters();
        std::vector<double> point(shape().columns);
        std::vector<double> other(shape().columns);
        load_point(metric, query_rows_, query, point);
        Neighbor& limit = queries_[query].limit;
        std::vector<Neighbor> found;
        for (const int slot : slots) {
            load_point(metric, train_, slot, other);
            const Neighbor entry{reference_key(metric, point, other), launch.row_offset + slot};
            if (entry < limit && admission_.admits(query, entry.row)) found.push_back(entry);
        }
        if (const Collector* collector = request().collector) {
            std::vector<Pair> pairs;
            for (const Neighbor& entry : found)
                pairs.push_back({entry.key, query, static_cast<uint32_t>(entry.row - launch.row_offset)});
            return collector->take(pairs, launch.row_offset);
        }
        std::sort(found.begin(), found.end());
        merge_into(list_of(query), found);
        limit = std::min(limit, list_of(query).back());
    }

    /// Checks and rounds up to a tile of one side's rows, and uploads their operand.
    std::vector<PreparedRow> round_tile(Side side, RowRange range) {
        const RowsView rows = (side == Side::train ? train_ : query_rows_).slice(range);
        std::vector<uint32_t> operand(int64_t{operand_columns(shape())} * tile_rows);
        std::vector<PreparedRow> tile(rows.rows);
        std::vector<double> points(threads_ * rows.columns);
        std::vector<int64_t> first_invalid(threads_, rows.rows);
        parallel_for(threads_, rows.rows, [&](int64_t row, int thread) {
            const std::span<double> point = std::span(points).subspan(thread * rows.columns, rows.columns);
            widen(rows.row(row), rows.type, point);
            if (!is_valid_row(certificate().metric, point)) {
                first_invalid[thread] = std::min(first_invalid[thread], row);
            } else if (has_filter()) {
                load_point(certificate().metric, rows, row, point);
                tile[row] = round_point(side, point, &operand[row]);
            }
        });
        const int64_t invalid = std::ranges::min(first_invalid);
        if (invalid < rows.rows) {
            long long& first =
                side == Side::train ? tally_.first_invalid_train_row : tally_.first_invalid_query;
            first = std::min<long long>(
                first, range.begin + invalid + (side == Side::train ? parameters().row_offset : 0));
        }
        gpu().write<uint32_t>(side == Side::train ? Buffer::train_operand : Buffer::query_operand,
                              range.begin * operand_columns(shape()), operand);
        return tile;
    }

    /// `words` is a row of a tile that is stored by columns. The point is used up.
    [[nodiscard]] PreparedRow round_point(Side side, std::span<double> point, uint32_t* words) const {
        const Metric metric = certificate().metric;
        if (metric == Metric::hamming) {
            for (size_t j = 0; j < point.size(); ++j)
                words[j / 4 * tile_rows] |= static_cast<uint32_t>(point[j]) << (8 * (j % 4));
            return {row_of_bits()};
        }
        const bool centred = side == Side::train || metric != Metric::inner_product;
        const auto peak = [&] {
            return std::fabs(std::ranges::max(point, {}, [](double value) { return std::fabs(value); }));
        };
        PreparedRow result;
        double shift_magnitude = 0;
        if (!centred) result.map.query_scale = unit_scale(peak());
        for (size_t j = 0; j < point.size(); ++j) {
            const double product = centred ? 0 : point[j] * frame().centre[j];
            result.map.shift += product;
            shift_magnitude += std::fabs(product);
            point[j] =
                centred ? (point[j] - frame().centre[j]) * frame().scale : point[j] * result.map.query_scale;
        }
        const bool in_range = peak() <= max_coordinate;
        RoundingMeter meter;
        for (size_t j = 0; j < point.size(); ++j) {
            // With no subnormals, it does not matter whether the filter flushes them.
            const float rounded =
                in_range && std::fabs(point[j]) >= 0x1p-120 ? static_cast<float>(point[j]) : 0;
            meter.add(metric, point[j], rounded);
            words[j * tile_rows] = std::bit_cast<uint32_t>(rounded);
        }
        result.rounded = meter.finish(metric, 1);
        if (side == Side::query)
            result.rounded.margin =
                key_margin(metric, shape().columns, frame().scale, result.map, shift_magnitude);
        return result;
    }

    int threads_;
    std::vector<std::byte> train_bytes_;
    RowsView train_;
    std::vector<int> rows_in_tile_;
    std::vector<std::byte> query_bytes_;
    RowsView query_rows_;
    std::vector<PreparedRow> queries_;
    std::vector<Neighbor> lists_;
    Admission admission_;
    device::Tally tally_;
};

}  // namespace

std::unique_ptr<device::Device> make_float32_device(std::unique_ptr<Gpu> gpu, int threads) {
    return std::make_unique<Float32Device>(std::move(gpu), threads);
}

}  // namespace knn::opencl
