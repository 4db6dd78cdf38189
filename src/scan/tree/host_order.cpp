#include "scan/tree/host_order.hpp"

#include <algorithm>
#include <numeric>

#include "core/reference.hpp"

namespace knn::tree {
namespace {

/// Fewer rows are not worth another thread.
constexpr int least_shared_rows = 8192;

uint64_t median_of_three(uint64_t a, uint64_t b, uint64_t c) {
    return std::max(std::min(a, b), std::min(std::max(a, b), c));
}

/// Moves the smallest of distinct entries before `middle`. std::nth_element takes several times as long,
/// because it branches on every comparison; it finishes the job if the pivots turn out badly.
void split_at(uint64_t* begin, uint64_t* middle, uint64_t* end) {
    for (int passes = 0; middle != begin && middle != end; ++passes) {
        const int64_t size = end - begin;
        if (size < 4 || passes == 64) return std::nth_element(begin, middle, end);
        const uint64_t pivot = median_of_three(begin[size / 4], begin[size / 2], begin[size - 1 - size / 8]);
        uint64_t* edge = begin;
        for (uint64_t* next = begin; next != end; ++next) {
            const uint64_t entry = *next;
            *next = *edge;
            *edge = entry;
            edge += entry < pivot ? 1 : 0;
        }
        (edge <= middle ? begin : end) = edge;
    }
}

}  // namespace

HostOrder::HostOrder(Question question, int64_t columns, int64_t most_rows, int threads)
    : question_(std::move(question)),
      columns_(static_cast<int>(columns)),
      threads_(threads),
      points_(most_rows * columns),
      order_(most_rows) {}

void HostOrder::load(Side side, Chunk chunk, int64_t first_index) {
    parallel_ranges(threads_, chunk.rows.rows, divide_up(32768, columns_), [&](RowRange part) {
        const std::span values(&points_[(first_index + part.begin) * columns_], part.size() * columns_);
        widen(chunk.rows.row(part.begin), chunk.rows.type, values);
        for (int64_t row = part.begin; row < part.end; ++row) {
            const std::span<double> point = values.subspan((row - part.begin) * columns_, columns_);
            if (!is_valid_row(question_.metric, point)) throw InvalidRow(side, chunk.first_row + row);
            if (question_.metric == Metric::cosine) load_point(question_.metric, chunk.rows, row, point);
            for (size_t i = 0; i < question_.box.size(); ++i) point[i] = wrapped(point[i], question_.box[i]);
        }
    });
}

void HostOrder::sort(int rows, int leaf_rows) {
    std::iota(order_.data(), order_.data() + rows, uint64_t{0});
#pragma omp parallel num_threads(threads_) if (rows > least_shared_rows)
#pragma omp single
    sort_stretch(order_.data(), rows, leaf_rows);
}

void HostOrder::sort_stretch(uint64_t* entries, int rows, int leaf_rows) const {
    if (rows <= leaf_rows) return;
    const Cut cut = choose_cut(point(0), columns_, entries, rows);
    for (uint64_t& entry : std::span(entries, rows)) {
        const auto index = static_cast<uint32_t>(entry);
        entry = uint64_t{cut.rank(point(index))} << 32U | index;
    }
    const auto half = static_cast<int>(top_stretch(rows, leaf_rows) / 2);
    split_at(entries, entries + half, entries + rows);
    if (rows > least_shared_rows) {
#pragma omp task
        sort_stretch(entries + half, rows - half, leaf_rows);
    } else {
        sort_stretch(entries + half, rows - half, leaf_rows);
    }
    sort_stretch(entries, half, leaf_rows);
}

}  // namespace knn::tree
