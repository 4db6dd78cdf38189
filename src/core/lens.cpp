#include "core/lens.hpp"

#include <algorithm>
#include <cstring>

#include "core/buffer.hpp"
#include "core/parallel.hpp"
#include "core/validate.hpp"

namespace knn {
namespace {

constexpr int64_t lens_piece_bytes = 4 * mebibyte;
constexpr int64_t lens_task_values = 32768;

/// Scaling first keeps the sum, and what is left, within range. It changes no correlation.
void subtract_mean(std::span<double> values) {
    double largest = 0;
    for (const double value : values) largest = std::max(largest, std::fabs(value));
    const double scale = unit_scale(largest);
    double sum = 0;
    for (double& value : values) sum += value *= scale;
    const double mean = sum / static_cast<double>(values.size());
    for (double& value : values) value -= mean;
}

}  // namespace

int64_t Lens::piece_rows() const {
    return divide_up(lens_piece_bytes, source_.row_bytes());
}

int64_t Lens::scratch_bytes(int threads) const {
    // Rows that lie in memory are read by each thread for itself, one at a time.
    const bool has_pieces = !is_clear() && !picks_.is_random_access;
    return source_.scratch_bytes(threads) + (has_pieces ? piece_rows() * source_.row_bytes() : 0);
}

void Lens::convert(int64_t row, const std::byte* stored, std::byte* out) const {
    if (!changes_values()) {
        std::memcpy(out, stored, row_bytes());
        return;
    }
    const std::span values(reinterpret_cast<double*>(out), source_.columns());
    widen(stored, source_.type(), values);
    if (!is_valid_row(metric_, values)) throw explain_invalid_row(metric_, source_, source_row(row));
    if (metric_ == Metric::correlation) return subtract_mean(values);
    std::ranges::copy(point_on_sphere(values[0], values[1]), values.data());
}

void Lens::read(RowRange range, std::byte* out, int threads) const {
    if (is_clear()) return source_.read(range, out, threads);
    const int64_t stored_bytes = source_.row_bytes();
    const auto convert_all = [&](RowRange rows, const auto& stored_of) {
        parallel_ranges(threads, rows.size(), divide_up(lens_task_values, columns()), [&](RowRange part) {
            std::vector<std::byte> one(picks_.is_random_access ? stored_bytes : 0);
            for (int64_t row = rows.begin + part.begin; row < rows.begin + part.end; ++row)
                convert(row, stored_of(source_row(row), one.data()), out + (row - range.begin) * row_bytes());
        });
    };
    if (picks_.is_random_access) {
        return convert_all(range, [&, all = source_.view()](int64_t row, std::byte* one) -> const std::byte* {
            if (all != nullptr) return all + row * stored_bytes;
            source_.read({row, row + 1}, one, 1);
            return one;
        });
    }
    std::vector<std::byte> piece;
    for (int64_t begin = range.begin, end = begin; begin < range.end; begin = end) {
        const int64_t first = source_row(begin);
        while (end < range.end && source_row(end) < first + piece_rows()) ++end;
        const RowRange covered{first, source_row(end - 1) + 1};
        piece.resize(covered.size() * stored_bytes);
        source_.read(covered, piece.data(), threads);
        convert_all({begin, end},
                    [&](int64_t row, std::byte* /*one*/) { return &piece[(row - first) * stored_bytes]; });
    }
}

void list_kept_rows(const RowSource& source, Metric metric, RowRange range, int threads,
                    std::vector<int64_t>& kept) {
    const int64_t piece_rows = std::min(range.size(), divide_up(lens_piece_bytes, source.row_bytes()));
    std::vector<std::byte> piece(piece_rows * source.row_bytes());
    std::vector<uint8_t> is_skipped(piece_rows);
    for (int64_t begin = range.begin; begin < range.end; begin += piece_rows) {
        const int64_t rows = std::min(piece_rows, range.end - begin);
        source.read({begin, begin + rows}, piece.data(), threads);
        parallel_ranges(threads, rows, divide_up(lens_task_values, source.columns()), [&](RowRange part) {
            std::vector<double> values(source.columns());
            for (int64_t i = part.begin; i < part.end; ++i) {
                widen(&piece[i * source.row_bytes()], source.type(), values);
                is_skipped[i] = may_be_skipped(metric, values) ? 1 : 0;
            }
        });
        for (int64_t i = 0; i < rows; ++i) {
            if (is_skipped[i] == 0) kept.push_back(begin + i);
        }
    }
}

}  // namespace knn
