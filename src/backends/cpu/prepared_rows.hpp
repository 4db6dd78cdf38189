#pragma once

#include "backends/cpu/filter_choice.hpp"
#include "backends/cpu/sketch.hpp"
#include "core/buffer.hpp"
#include "core/frame.hpp"
#include "scan/copies.hpp"

namespace knn::cpu {

/// What both sides are prepared for. The frame's centre is padded like coordinates.
struct Setting {
    const Kernels* kernels = nullptr;
    Shape shape;
    Frame frame;
    FilterChoice choice;
    int threads = 1;
    /// See CpuOptions.
    bool joins_eagerly = false;
    /// Under inner product: queries have the rows' frame, whose centre is zero. So the two can change places,
    /// as they always can under a distance.
    bool shares_frame = false;
    /// There whenever the choice is a sketch and rows are prepared.
    const Sketch* sketch = nullptr;
};

/// Writes one row's entries of Cuts::of_rows.
inline void store_cut_terms(CutTerms terms, float* first, int64_t panel_rows) {
    first[0] = terms.offset;
    first[panel_rows] = terms.residual_weight;
    first[2 * panel_rows] = terms.length_weight;
    first[3 * panel_rows] = terms.inverse_scale;
}

/// One side's rows, checked and packed for a filter: queries in tiles, training rows in panels.
class PreparedRows {
public:
    /// Has room for `max_rows` under any filter of at most `max_words`.
    PreparedRows(const Setting& setting, Side side, int64_t max_rows, int64_t max_words);

    static int64_t bytes_per_row(int64_t max_words);
    static int64_t bytes_per_thread(int64_t filtered_columns);

    /// Replaces the content, and refers to `rows` until the next call. Throws InvalidRow for the first one.
    void prepare(RowsView rows, int64_t first_row);

    /// The same, but spares the rows that it has prepared from this address already, under this filter.
    void update(RowsView rows, int64_t first_row);

    void forget() { prepared_for_.reset(); }

    [[nodiscard]] Points points() const { return {setting_.shape.question.metric, rows_, factors_.data()}; }
    [[nodiscard]] int64_t size() const { return rows_.rows; }
    [[nodiscard]] int64_t first_row() const { return first_row_; }
    [[nodiscard]] RoundedRow rounded(int64_t row) const { return rounded_[row]; }
    /// The row as its tile or panel has it, from which cuts are made. It differs from that under a sketch.
    [[nodiscard]] RoundedRow packed(int64_t row) const {
        return is_sketched() ? sketched_[row] : rounded_[row];
    }
    /// Under a sketch: the numbers that rounded() describes.
    [[nodiscard]] int16_t* shorts(int64_t row) const {
        return reinterpret_cast<int16_t*>(words_.data()) + row * setting_.choice.shorts;
    }
    /// For training rows.
    [[nodiscard]] const Copies& copies() const { return copies_; }
    /// For queries.
    [[nodiscard]] KeyMap key_map(int64_t row) const { return key_maps_[row]; }
    /// The tile or panel that starts at `row`.
    [[nodiscard]] const uint32_t* words(int64_t row) const {
        return packed_words() + row * setting_.choice.words;
    }
    /// Cuts::of_rows of the panel that starts at `row`.
    [[nodiscard]] const float* terms(int64_t row) const { return &terms_[row * terms_per_row]; }

    /// That row's entries of terms().
    [[nodiscard]] CutTerms cut_terms(int64_t first_row, int64_t lane) const {
        const float* first = terms(first_row) + lane;
        return {first[0], first[group_rows_], first[2 * group_rows_], first[3 * group_rows_]};
    }

    /// Starts loading shorts() into the cache.
    void prefetch_shorts(int64_t row) const;
    /// Starts loading the panel at `row` into the cache.
    void prefetch(int64_t row) const;

private:
    static constexpr int64_t terms_per_row = sizeof(CutTerms) / sizeof(float);

    void prepare_from(int64_t begin, RowsView rows, int64_t first_row);
    void pack_row(int64_t row, int thread);
    RoundedRow round_row(int64_t row, int thread, uint32_t* words, KeyMap& map);
    /// Up to four, which pack_row() has only rounded to shorts().
    void sketch_rows(RowRange rows, int thread);
    void store_row(int64_t row, const uint32_t* words);
    void pad_row(int64_t row);
    void store_terms(int64_t row, CutTerms terms);
    [[nodiscard]] uint32_t* first_word(int64_t row) const;
    [[nodiscard]] bool is_sketched() const { return setting_.choice.kind == CpuFilter::sketch; }
    /// They come after the room for shorts().
    [[nodiscard]] uint32_t* packed_words() const { return &words_[max_rows_ * setting_.choice.shorts / 2]; }

    const Setting& setting_;
    Side side_;
    int64_t max_rows_;
    int64_t group_rows_;
    int64_t scratch_columns_;
    RowsView rows_;
    /// Empty unless all of rows_ is prepared.
    std::optional<CpuFilter> prepared_for_;
    int64_t first_row_ = 0;
    Copies copies_;
    AlignedArray<UnitFactors> factors_;
    AlignedArray<RoundedRow> rounded_;
    AlignedArray<RoundedRow> sketched_;
    AlignedArray<KeyMap> key_maps_;
    AlignedArray<float> terms_;
    AlignedArray<uint32_t> words_;
    AlignedArray<double> scratch_coordinates_;
    AlignedArray<uint32_t> scratch_words_;
};

}  // namespace knn::cpu
