#include "backends/cpu/prepared_rows.hpp"

#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "core/units.hpp"

namespace knn::cpu {
namespace {

constexpr int64_t values_per_task = 65536;

/// Turns an inner-product query's values into its coordinates, and returns its margin.
float scale_query(const Setting& setting, std::span<double> values, KeyMap& map) {
    double largest = 0;
    double shift_magnitude = 0;
    for (size_t i = 0; i < values.size(); ++i) {
        const double product = values[i] * setting.frame.centre[i];
        map.shift += product;
        shift_magnitude += std::fabs(product);
        largest = std::max(largest, std::fabs(values[i]));
    }
    map.query_scale = setting.shares_frame ? setting.frame.scale : unit_scale(largest);
    for (double& value : values) value *= map.query_scale;
    return key_margin(Metric::inner_product, setting.shape.columns, setting.frame.scale, map,
                      shift_magnitude);
}

void fetch(const void* data, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += 64) __builtin_prefetch(static_cast<const std::byte*>(data) + at);
}

}  // namespace

PreparedRows::PreparedRows(const Setting& setting, Side side, int64_t max_rows, int64_t max_words)
    : setting_(setting),
      side_(side),
      max_rows_(max_rows),
      group_rows_(side == Side::query ? tile_queries : setting.kernels->panel_rows),
      scratch_columns_(max_words > 0 ? round_up(setting.shape.columns, column_multiple) : 0),
      factors_(max_rows),
      rounded_(max_rows),
      sketched_(max_rows),
      key_maps_(side == Side::query ? max_rows : 0),
      terms_(side == Side::train ? round_up(max_rows, group_rows_) * terms_per_row : 0),
      words_(round_up(max_rows, group_rows_) * max_words),
      scratch_coordinates_(setting.threads * scratch_columns_),
      scratch_words_(setting.threads * scratch_columns_) {}

int64_t PreparedRows::bytes_per_row(int64_t max_words) {
    return bytes_of<UnitFactors> + 2 * bytes_of<RoundedRow> + std::max(bytes_of<KeyMap>, bytes_of<CutTerms>) +
           Copies::bytes_per_row + max_words * bytes_of<uint32_t>;
}

int64_t PreparedRows::bytes_per_thread(int64_t filtered_columns) {
    return round_up(filtered_columns, column_multiple) * (bytes_of<double> + bytes_of<uint32_t>);
}

void PreparedRows::prepare(RowsView rows, int64_t first_row) {
    prepare_from(0, rows, first_row);
}

void PreparedRows::update(RowsView rows, int64_t first_row) {
    const bool has_front =
        prepared_for_ == setting_.choice.kind && rows.data == rows_.data && rows.rows >= rows_.rows;
    if (!has_front || rows.rows > rows_.rows)
        prepare_from(has_front ? rows_.rows / group_rows_ * group_rows_ : 0, rows, first_row);
}

void PreparedRows::prepare_from(int64_t begin, RowsView rows, int64_t first_row) {
    prepared_for_.reset();
    rows_ = rows;
    first_row_ = first_row;
    const bool is_filtered = setting_.choice.filter != nullptr;
    const int64_t task_rows =
        round_up(divide_up(values_per_task, rows.columns), is_filtered ? group_rows_ : 1);
    parallel_for(setting_.threads, divide_up(rows.rows - begin, task_rows), [&](int64_t task, int thread) {
        const int64_t first = begin + task * task_rows;
        const int64_t end = std::min(first + task_rows, rows.rows);
        for (int64_t row = first; row < end; ++row) {
            if (!setting_.kernels->inspect(setting_.shape.question.metric, rows, row, factors_[row])) {
                throw InvalidRow(side_, first_row + row);
            }
            if (is_filtered) pack_row(row, thread);
        }
        for (int64_t row = first; row < end && is_sketched(); row += 4)
            sketch_rows({row, std::min(row + 4, end)}, thread);
    });
    for (int64_t row = rows.rows; is_filtered && row % group_rows_ != 0; ++row) pad_row(row);
    // A few rows that were added are not worth a pass over all.
    if (side_ == Side::train && (begin == 0 || rows.rows > copies_.size() + copies_.size() / 8))
        copies_.count(rows, setting_.threads);
    prepared_for_ = setting_.choice.kind;
}

void PreparedRows::prefetch(int64_t row) const {
    // The processor follows a longer panel by itself.
    fetch(words(row), std::min(group_rows_ * setting_.choice.words * bytes_of<uint32_t>, 4 * kibibyte));
    fetch(terms(row), group_rows_ * bytes_of<CutTerms>);
    fetch(&rounded_[row], std::min(group_rows_, size() - row) * bytes_of<RoundedRow>);
}

void PreparedRows::prefetch_shorts(int64_t row) const {
    fetch(shorts(row), setting_.choice.shorts * bytes_of<int16_t>);
}

void PreparedRows::pack_row(int64_t row, int thread) {
    uint32_t* words = &scratch_words_[thread * scratch_columns_];
    KeyMap map;
    if (setting_.choice.kind == CpuFilter::bit_count) {
        setting_.kernels->split_bits(std::span(rows_.row(row), rows_.columns), words);
        rounded_[row] = row_of_bits();
    } else {
        rounded_[row] = round_row(row, thread, words, map);
    }
    if (side_ == Side::query) key_maps_[row] = map;
    if (!is_sketched()) store_row(row, words);
}

void PreparedRows::store_row(int64_t row, const uint32_t* words) {
    uint32_t* first = first_word(row);
    for (int64_t i = 0; i < setting_.choice.words; ++i) first[i * group_rows_] = words[i];
    if (side_ == Side::train) store_terms(row, train_cut_terms(setting_.choice.certificate, packed(row)));
}

RoundedRow PreparedRows::round_row(int64_t row, int thread, uint32_t* words, KeyMap& map) {
    const Metric metric = setting_.shape.question.metric;
    const std::span coordinates(&scratch_coordinates_[thread * scratch_columns_], scratch_columns_);
    setting_.kernels->load(points(), row, coordinates.data());

    float margin = 0;
    if (side_ == Side::query && metric == Metric::inner_product) {
        margin = scale_query(setting_, coordinates, map);
    } else {
        setting_.kernels->to_frame(coordinates, setting_.frame.centre.data(), setting_.frame.scale);
        if (side_ == Side::query) margin = key_margin(metric, rows_.columns, setting_.frame.scale, map, 0);
    }

    RoundedRow rounded = is_sketched() ? setting_.kernels->shorts.round(metric, coordinates, shorts(row))
                                       : setting_.choice.filter->round(metric, side_, coordinates, words);
    rounded.margin = margin;
    return rounded;
}

void PreparedRows::sketch_rows(RowRange rows, int thread) {
    uint32_t* words = &scratch_words_[thread * scratch_columns_];
    Four<const int16_t*> whole{};
    for (int64_t i = 0; i < 4; ++i) whole[i] = shorts(std::min(rows.begin + i, rows.end - 1));
    Four<Sketch::Coordinates> projected = setting_.sketch->project(whole);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
        const RoundedRow rounded = rounded_[row];
        const std::span coordinates(projected[row - rows.begin].data(), Sketch::axes_for(rows_.columns));
        for (double& value : coordinates) value *= rounded.scale;
        RoundedRow& sketched = sketched_[row];
        sketched = setting_.choice.filter->round(setting_.shape.question.metric, side_, coordinates, words);
        // The map does not lengthen what the first rounding lost. The last term is for the two in float64.
        sketched.residual = float_above(double{sketched.residual} + rounded.residual +
                                        std::sqrt(double{sketched.squared_norm}) * 0x1p-50);
        sketched.margin = rounded.margin;
        store_row(row, words);
    }
}

void PreparedRows::pad_row(int64_t row) {
    uint32_t* first = first_word(row);
    for (int64_t i = 0; i < setting_.choice.words; ++i) first[i * group_rows_] = 0;
    if (side_ == Side::train) store_terms(row, {INFINITY, 0, 0, 1});
}

void PreparedRows::store_terms(int64_t row, CutTerms terms) {
    const int64_t lane = row % group_rows_;
    store_cut_terms(terms, &terms_[(row - lane) * terms_per_row + lane], group_rows_);
}

uint32_t* PreparedRows::first_word(int64_t row) const {
    const int64_t lane = row % group_rows_;
    return packed_words() + (row - lane) * setting_.choice.words + lane;
}

}  // namespace knn::cpu
