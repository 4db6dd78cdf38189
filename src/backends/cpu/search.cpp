#include "backends/cpu/search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/merge.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"

namespace knn::cpu {
namespace {

/// A panel comes from memory once for this many queries, whose tiles stay in the second-level cache.
constexpr int64_t full_block_queries = 40 * tile_queries;
/// Sooner than make blocks smaller than this, threads divide the rows.
constexpr int64_t small_block_queries = 8 * tile_queries;
/// Beyond one tile a thread, workers have room for one query in this many, so small budgets can be met.
constexpr int64_t queries_per_slot = 4;
/// They try a filter on a step before the whole batch is committed to it.
constexpr int64_t pilot_queries = 4 * tile_queries;

/// In the units of FilterChoice::pair_cost: a few seconds for a thread, and too little to wake threads.
constexpr double max_step_cost = 0x1p37;
constexpr double min_parallel_cost = 0x1p22;

/// Candidates are re-ranked at the end of each step, so longer steps re-rank fewer.
int64_t preferred_step_rows(int64_t columns) {
    return std::clamp<int64_t>((int64_t{1} << 25) / columns, 16, int64_t{1} << 20);
}

int64_t max_words(const std::vector<FilterChoice>& ladder) {
    return std::ranges::max(ladder, {}, &FilterChoice::words).words;
}

int64_t frame_sample_rows(int64_t columns) {
    return std::clamp<int64_t>(131072 / columns, 8, 256);
}

/// Thins the sample first, since choose_frame() holds all of it in float64.
Frame padded_frame(const Shape& shape, RowsView sample) {
    const int64_t rows = std::min(sample.rows, frame_sample_rows(shape.columns));
    std::vector<std::byte> thinned;
    thinned.reserve(rows * sample.row_bytes());
    for (int64_t i = 0; i < rows; ++i) {
        const std::byte* row = sample.row(i * sample.rows / rows);
        thinned.insert(thinned.end(), row, row + sample.row_bytes());
    }
    Frame frame = choose_frame(shape.question.metric, {thinned.data(), rows, shape.columns, sample.type});
    frame.centre.resize(round_up(shape.columns, column_multiple));
    return frame;
}

/// Part `index` of `parts`, with every inner edge a multiple of `unit` from the start.
RowRange aligned_part(RowRange whole, int64_t unit, int64_t parts, int64_t index) {
    const RowRange units = even_part({0, divide_up(whole.size(), unit)}, parts, index);
    return {whole.begin + units.begin * unit, std::min(whole.begin + units.end * unit, whole.end)};
}

}  // namespace

Search::Search(Setting setting, std::vector<FilterChoice> ladder, const Sizes& sizes, RowsView sample)
    : setting_(std::move(setting)),
      ladder_(std::move(ladder)),
      stretch_rows_(std::min(sizes.chunk_rows, preferred_step_rows(setting_.shape.columns))),
      is_resident_(sizes.resident) {
    setting_.choice = ladder_.front();
    if (setting_.choice.filter != nullptr) setting_.frame = padded_frame(setting_.shape, sample);
    ask(setting_.shape, sizes.batch_rows);
}

void Search::ask(const Shape& shape, int64_t batch_rows) {
    const bool has_room = shape.question.k == setting_.shape.question.k && batch_rows <= batch_rows_;
    setting_.shape = shape;
    if (has_room) return;
    batch_rows_ = 0;
    workers_.clear();
    queries_.emplace(setting_, Side::query, batch_rows, max_words(ladder_));
    max_block_queries_ =
        std::min(full_block_queries,
                 tile_queries * (1 + batch_rows / (queries_per_slot * tile_queries * setting_.threads)));
    workers_.reserve(setting_.threads);
    for (int i = 0; i < setting_.threads; ++i)
        workers_.emplace_back(setting_, *queries_, lists_, max_block_queries_);
    batch_rows_ = batch_rows;
}

Footprint Search::footprint(const Setting& setting, const std::vector<FilterChoice>& ladder) {
    const int64_t k = setting.shape.question.k;
    const int64_t columns = setting.shape.columns;
    const int64_t filtered_columns = max_words(ladder) > 0 ? columns : 0;
    const int64_t panel_rows = setting.kernels->panel_rows;
    const int64_t row_bytes = PreparedRows::bytes_per_row(max_words(ladder));
    const int64_t slot_bytes = Worker::bytes_per_query(k, panel_rows);
    const int64_t thread_bytes = Worker::fixed_bytes(k) + tile_queries * slot_bytes +
                                 2 * PreparedRows::bytes_per_thread(filtered_columns);
    const int64_t frame_bytes =
        (frame_sample_rows(columns) + 2) * (filtered_columns + 4) * 2 * bytes_of<double>;
    return {.host_fixed_bytes = bytes_of<Search> + frame_bytes + (panel_rows + tile_queries) * row_bytes +
                                setting.threads * thread_bytes,
            .host_bytes_per_query = row_bytes + divide_up(slot_bytes, queries_per_slot),
            .host_bytes_per_chunk_row = row_bytes,
            .preferred_chunk_rows = preferred_step_rows(columns),
            .preferred_batch_rows = std::max<int64_t>(16384, 2 * full_block_queries * setting.threads)};
}

ScanOutcome Search::scan(const ScanRequest& request, ChunkRun& run) {
    lists_.limits = request.limits;
    lists_.lists = request.lists;
    lists_.admission = request.admission(setting_.shape.question);
    lists_.collector = request.collector;
    if (request.collector == nullptr) std::ranges::fill(request.lists, no_neighbor());
    queries_->prepare(request.batch.rows, request.batch.first_row);
    reranked_pairs_ = 0;

    Watch watch(request, most_step_pairs_);
    ScanOutcome outcome{.finished = {run.rows().begin, run.rows().begin}};
    while (!watch.is_ending()) {
        const Stopwatch wait;
        const std::optional<Chunk> chunk = run.next();
        outcome.read_wait_seconds += wait.seconds();
        if (!chunk) break;
        const int64_t stretches = divide_up(chunk->rows.rows, stretch_rows_);
        for (int64_t i = 0; i < stretches && !watch.is_ending(); ++i) {
            const RowRange rows = even_part({0, chunk->rows.rows}, stretches, i);
            search_stretch(request, watch,
                           {chunk->rows.slice(rows), chunk->first_row + rows.begin, chunk->stays}, outcome);
        }
    }
    outcome.reranked_pairs = reranked_pairs_;
    return outcome;
}

const PreparedRows& Search::prepare(Chunk stretch) {
    if (is_resident_ && stretch.stays) {
        PreparedRows& kept =
            kept_.try_emplace(stretch.first_row, setting_, Side::train, stretch_rows_, setting_.choice.words)
                .first->second;
        kept.update(stretch.rows, stretch.first_row);
        return kept;
    }
    if (!passing_) passing_.emplace(setting_, Side::train, stretch_rows_, max_words(ladder_));
    passing_->update(stretch.rows, stretch.first_row);
    return *passing_;
}

void Search::search_stretch(const ScanRequest& request, Watch& watch, Chunk stretch, ScanOutcome& outcome) {
    // Other rows may have come to its address.
    if (passing_) passing_->forget();
    for (int64_t begin = 0; begin < stretch.rows.rows;) {
        const int64_t left = stretch.rows.rows - begin;
        const int64_t rows =
            std::min(left, round_up(divide_up(left, divide_up(left, step_rows())), row_unit()));
        watch.begin_piece(rows * queries_->size());
        search_step(watch, stretch, {begin, begin + rows});
        if (watch.end_piece()) {
            begin += rows;
            outcome.finished.end += rows;
            if (watch.is_ending()) return;
        } else {
            if (watch.must_end()) return;
            drop_rows_from(outcome.finished.end, request.lists, setting_.shape.question.k);
        }
    }
}

int64_t Search::step_rows() const {
    const double pairs =
        std::min(max_step_cost * setting_.threads / setting_.choice.pair_cost, most_step_pairs_);
    return std::clamp<int64_t>(static_cast<int64_t>(pairs) / queries_->size(), 1, stretch_rows_);
}

int64_t Search::row_unit() const {
    return setting_.choice.filter != nullptr ? setting_.kernels->panel_rows : 1;
}

void Search::search_step(Watch& watch, Chunk stretch, RowRange rows) {
    bool is_tried = false;
    for (int64_t begin = 0; begin < queries_->size() && !watch.is_given_up();) {
        const bool is_pilot =
            !is_tried && rung_ + 1 < ladder_.size() && queries_->size() - begin > 4 * pilot_queries;
        const int64_t end = is_pilot ? begin + pilot_queries : queries_->size();
        search_queries(watch, {begin, end}, prepare(stretch), rows);
        is_tried = !sharpen_if_needed();
        begin = end;
    }
}

void Search::search_queries(Watch& watch, RowRange queries, const PreparedRows& train, RowRange rows) {
    const double cost = setting_.choice.pair_cost * static_cast<double>(queries.size() * rows.size());
    const int threads = cost < min_parallel_cost ? 1 : setting_.threads;

    // Whole multiples of the thread count finish together.
    int64_t blocks = divide_up(queries.size(), max_block_queries_);
    int64_t slices = 1;
    if (queries.size() >= threads * std::min(small_block_queries, max_block_queries_)) {
        blocks = std::min(round_up(blocks, threads), divide_up(queries.size(), tile_queries));
    } else {
        slices = std::min(threads / std::gcd<int64_t>(blocks, threads), divide_up(rows.size(), row_unit()));
    }

    parallel_for(threads, blocks * slices, [&](int64_t task, int thread) {
        if (watch.is_given_up()) return;
        const Tally tally = workers_[thread].search(
            watch, aligned_part(queries, tile_queries, blocks, task % blocks), train,
            aligned_part(rows, row_unit(), slices, task / blocks), rows.size() > row_unit());
        const std::scoped_lock lock(tally_lock_);
        filter_tally_ += tally;
        reranked_pairs_ += tally.reranked;
    });
}

/// Moves up the ladder if the data calls for it. The training rows then need preparing again.
bool Search::sharpen_if_needed() {
    if (rung_ + 1 == ladder_.size() ||
        !is_too_blunt(ladder_[rung_], ladder_[rung_ + 1], setting_.shape.columns, filter_tally_)) {
        return false;
    }
    setting_.choice = ladder_[++rung_];
    filter_tally_ = {};
    kept_.clear();
    queries_->prepare(queries_->points().rows, queries_->first_row());
    return true;
}

}  // namespace knn::cpu
