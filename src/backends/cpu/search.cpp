#include "backends/cpu/search.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "backends/cpu/seeds.hpp"
#include "backends/cpu/selection.hpp"
#include "core/merge.hpp"
#include "core/parallel.hpp"
#include "core/units.hpp"

namespace knn::cpu {
namespace {

/// A panel comes from memory once for this many queries, whose tiles stay in the second-level cache.
constexpr int64_t full_block_queries = 80 * tile_queries;
/// Sooner than make blocks smaller than this, threads divide the rows.
constexpr int64_t small_block_queries = 8 * tile_queries;
/// Beyond one tile a thread, workers have room for one query in this many, so small budgets can be met.
constexpr int64_t queries_per_slot = 4;
/// The mirror has what they leave of that. Where a self-join is announced, it has one in this many more.
constexpr int64_t queries_per_mirror_slot = 2;
constexpr int64_t least_joined_rows = 64;
/// Each block of a triangle is cut into so many tasks, so that the threads finish together.
constexpr int64_t triangle_slices = 4;
/// So many queries try a filter on a step before the whole batch is committed to it.
constexpr int64_t pilot_queries = 4 * tile_queries;

/// A sketch is tried from so many rows on each side, and so many pairs for each of its axes, if it keeps this
/// share of the rows' squared lengths.
constexpr int64_t least_sketched_rows = 8192;
constexpr double sketch_pairs_per_axis = 0x1p19;
constexpr double least_kept_share = 0.6;

/// In the units of FilterChoice::pair_cost: a few seconds for a thread, and too little to wake threads.
constexpr double max_step_cost = 0x1p37;
constexpr double min_parallel_cost = 0x1p22;

/// Candidates are re-ranked at the end of each step, so longer steps re-rank fewer.
int64_t preferred_step_rows(int64_t columns) {
    return std::clamp<int64_t>((int64_t{1} << 25) / columns, 16, int64_t{1} << 20);
}

int64_t max_words(const std::vector<FilterChoice>& ladder) {
    return std::ranges::max(ladder, {}, &FilterChoice::all_words).all_words();
}

Frame padded_frame(const Shape& shape, RowsView sample) {
    Frame frame = choose_frame(shape.question.metric, sample);
    frame.centre.resize(round_up(shape.columns, column_multiple));
    return frame;
}

/// The multiples of `unit` that the range touches.
RowRange units_of(RowRange range, int64_t unit) {
    return {range.begin / unit, divide_up(range.end, unit)};
}

/// Part `index` of `parts`, with every inner edge a multiple of `unit`. It may be empty.
RowRange aligned_part(RowRange whole, int64_t unit, int64_t parts, int64_t index) {
    const RowRange units = even_part(units_of(whole, unit), parts, index);
    return intersection({units.begin * unit, units.end * unit}, whole);
}

/// What the footprint has for slots, whether the workers' or the mirror's.
int64_t slot_bytes_per_query(const Setting& setting) {
    const Question& question = setting.shape.question;
    return divide_up(Worker::bytes_per_query(question.k, setting.kernels->panel_rows), queries_per_slot) +
           (question.exclude_self ? Mirror::bytes_per_query(question.k) / queries_per_mirror_slot : 0);
}

}  // namespace

Search::Search(Setting setting, std::vector<FilterChoice> ladder, const Sizes& sizes, RowsView sample)
    : setting_(std::move(setting)),
      ladder_(std::move(ladder)),
      rung_(first_rung(ladder_)),
      stretch_rows_(std::min(sizes.chunk_rows, preferred_step_rows(setting_.shape.columns))),
      is_resident_(sizes.resident) {
    setting_.choice = ladder_[rung_];
    if (setting_.choice.filter != nullptr) setting_.frame = padded_frame(setting_.shape, sample);
    if (setting_.shape.question.metric == Metric::inner_product)
        other_centre_.resize(setting_.frame.centre.size());
    ask(setting_.shape, sizes.batch_rows);
}

void Search::ask(const Shape& shape, int64_t batch_rows) {
    const bool has_room = shape.question.k == setting_.shape.question.k && batch_rows <= batch_rows_;
    setting_.shape = shape;
    join_.reset();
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
    const int64_t thread_bytes = Worker::fixed_bytes(k, panel_rows) + tile_queries * slot_bytes +
                                 2 * PreparedRows::bytes_per_thread(filtered_columns);
    const int64_t frame_bytes =
        (most_frame_rows(columns) + 3) * (filtered_columns + 4) * 2 * bytes_of<double>;
    // The frame's sample is gone before a sketch is made, and the centre stays.
    const int64_t sketch_bytes =
        ladder.front().kind == CpuFilter::sketch
            ? Sketch::bytes(columns) + round_up(columns, column_multiple) * bytes_of<double>
            : 0;
    const RowRange joined_rows{std::llround(least_rows_to_join(ladder[first_rung(ladder)], setting.shape)),
                               INT32_MAX};
    return {
        .host_fixed_bytes = bytes_of<Search> + std::max(frame_bytes, sketch_bytes) + Copies::sample_bytes() +
                            (panel_rows + tile_queries) * row_bytes + setting.threads * thread_bytes,
        .host_bytes_per_query = row_bytes + bytes_of<float> + slot_bytes_per_query(setting),
        .host_bytes_per_chunk_row = row_bytes,
        .preferred_chunk_rows = preferred_step_rows(columns),
        .preferred_batch_rows = std::max<int64_t>(16384, 2 * full_block_queries * setting.threads),
        .joined_rows = filtered_columns > 0 && setting.shape.aim == Aim::nearest ? joined_rows : RowRange{}};
}

ScanOutcome Search::scan(const ScanRequest& request, ChunkRun& run) {
    lists_.limits = request.limits;
    lists_.lists = request.lists;
    lists_.admission = request.admission(setting_.shape.question);
    lists_.collector = request.collector;
    if (request.collector == nullptr) std::ranges::fill(request.lists, no_neighbor());
    consider_sketch(request.batch.rows, run.rows().size());
    const RowRange joined = queries_to_join(request, run.rows());
    share_frame(!joined.empty());
    queries_->prepare(request.batch.rows, request.batch.first_row);
    join_.reset();
    lists_.seeds = std::vector<float>();
    if (!joined.empty()) {
        // Seeding is over before the mirror takes its room.
        const int64_t room_bytes =
            mirror_room(queries_->size()) * Mirror::bytes_per_query(setting_.shape.question.k);
        if (setting_.choice.kind == CpuFilter::sketch)
            lists_.seeds = seed_thresholds(setting_, *queries_, joined, lists_.admission, room_bytes);
        const int64_t room = std::min({mirror_room(queries_->size()), joined.size(), stretch_rows_});
        join_ = Join{joined, {}, joined.begin, Mirror(room, setting_.shape.question.k)};
        if (lists_.can_spare_copies())
            join_->copies.count(request.batch.rows.slice(joined), setting_.threads);
    }
    reranked_pairs_ = pairs_ahead_ = 0;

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
    rejoin_from(outcome.finished.end, request);
    join_.reset();
    outcome.reranked_pairs = reranked_pairs_;
    return outcome;
}

void Search::consider_sketch(RowsView queries, int64_t rows) {
    if (ladder_.front().kind != CpuFilter::sketch || sketch_) return;
    // Only some of the making is shared among the threads.
    const double repaying_pairs = sketch_pairs_per_axis *
                                  static_cast<double>(Sketch::axes_for(queries.columns)) *
                                  (1 + setting_.threads / 4.0);
    const bool is_large = std::min(queries.rows, rows) >= least_sketched_rows &&
                          static_cast<double>(queries.rows) * static_cast<double>(rows) >= repaying_pairs;
    const bool is_forced = ladder_.size() == 1;
    if (!is_forced && (rung_ != 1 || !is_large)) return;
    setting_.sketch = &sketch_.emplace(*setting_.kernels, setting_.shape.question.metric, setting_.frame,
                                       queries, setting_.threads);
    if (sketch_->kept_share() >= least_kept_share) move_to(0);
}

RowRange Search::queries_to_join(const ScanRequest& request, RowRange run) const {
    const Shape& shape = setting_.shape;
    const Batch& batch = request.batch;
    // A collector could not take back the pairs beyond the end of a scan that was cut short.
    if (!(request.is_self_join || shape.question.exclude_self) || request.collector != nullptr ||
        setting_.choice.filter == nullptr || shape.query_type != shape.train_type)
        return {};
    const RowRange both{std::max<int64_t>(run.begin - batch.first_row, 0),
                        std::min(run.end - batch.first_row, batch.rows.rows)};
    if (std::min(both.size(), mirror_room(batch.rows.rows)) < least_joined_rows) return {};
    if (setting_.joins_eagerly) return both;

    const auto pairs_per_query = static_cast<double>(both.size()) * static_cast<double>(both.size()) /
                                 static_cast<double>(batch.rows.rows);
    if (pairs_per_query < std::max(least_rows_to_join(ladder_[std::max(rung_, first_rung(ladder_))], shape),
                                   static_cast<double>(run.size()) / 8))
        return {};
    // Rows far from the origin need their centre, or the filter could not tell them apart.
    const std::vector<double>& centre = setting_.shares_frame ? other_centre_ : setting_.frame.centre;
    const auto is_far = [&](double value) { return std::fabs(value) * setting_.frame.scale > 2; };
    return shape.question.metric == Metric::inner_product && std::ranges::any_of(centre, is_far) ? RowRange{}
                                                                                                 : both;
}

int64_t Search::mirror_room(int64_t batch_rows) const {
    const int64_t k = setting_.shape.question.k;
    const int64_t worker_slots =
        std::min((max_block_queries_ - tile_queries) * setting_.threads, batch_rows / queries_per_slot);
    return (batch_rows * slot_bytes_per_query(setting_) -
            worker_slots * Worker::bytes_per_query(k, setting_.kernels->panel_rows)) /
           Mirror::bytes_per_query(k);
}

void Search::share_frame(bool is_shared) {
    if (setting_.shape.question.metric != Metric::inner_product || is_shared == setting_.shares_frame) return;
    setting_.shares_frame = is_shared;
    std::swap(setting_.frame.centre, other_centre_);
    kept_.clear();
}

void Search::rejoin_from(int64_t row, const ScanRequest& request) {
    if (join_) join_->queries.begin = std::max(join_->queries.begin, row - queries_->first_row());
    if (const int64_t pairs = std::exchange(pairs_ahead_, 0); pairs != 0 && request.progress)
        request.progress(-pairs);
}

const PreparedRows& Search::prepare(Chunk stretch) {
    if (is_resident_ && stretch.stays) {
        PreparedRows& kept = kept_
                                 .try_emplace(stretch.first_row, setting_, Side::train, stretch_rows_,
                                              setting_.choice.all_words())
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
        const int64_t row = stretch.first_row + begin;
        const int64_t rows = step_rows(row, stretch.rows.rows - begin);
        // A joined step covers its rows' pairs with later ones, and has none left with earlier ones.
        int64_t ahead = 0;
        if (const int64_t own = row - queries_->first_row(); is_joined(row))
            ahead = rows * ((join_->queries.end - own - rows) - (own - join_->queries.begin));
        watch.begin_piece(rows * queries_->size() + ahead);
        search_step(watch, stretch, {begin, begin + rows});
        if (watch.end_piece()) {
            begin += rows;
            outcome.finished.end += rows;
            pairs_ahead_ += ahead;
            if (watch.is_ending()) return;
        } else {
            if (watch.must_end()) return;
            drop_rows_from(row, request.lists, setting_.shape.question.k);
            rejoin_from(row, request);
        }
    }
}

bool Search::is_joined(int64_t row) const {
    const int64_t own = row - queries_->first_row();
    return join_ && own >= join_->queries.begin && own < join_->queries.end;
}

int64_t Search::step_rows(int64_t row, int64_t left) const {
    const double scored = max_step_cost * setting_.threads / setting_.choice.pair_cost;
    double most_rows = std::min(scored, most_step_pairs_) / static_cast<double>(queries_->size());
    const int64_t own = row - queries_->first_row();
    if (is_joined(row)) {
        // A step of s rows covers s (2 half − s) pairs.
        const auto apart = static_cast<double>(queries_->size() - join_->queries.size());
        const double half = static_cast<double>(join_->queries.end - own) + apart / 2;
        const double covered = std::min(2 * scored, most_step_pairs_);
        most_rows = half - std::sqrt(std::max(half * half - covered, 0.0));
        most_rows = std::min(most_rows, static_cast<double>(join_->mirror.max_queries()));
        left = std::min(left, join_->queries.end - own);
    } else if (join_ && own < join_->queries.begin) {
        left = std::min(left, join_->queries.begin - own);
    }
    const int64_t steps = divide_up(left, std::max<int64_t>(static_cast<int64_t>(most_rows), 1));
    const int64_t rows = std::min(left, round_up(divide_up(left, steps), row_unit()));
    return is_joined(row) ? std::min(rows, join_->mirror.max_queries()) : rows;
}

int64_t Search::row_unit() const {
    return setting_.choice.filter != nullptr ? setting_.kernels->panel_rows : 1;
}

void Search::search_step(Watch& watch, Chunk stretch, RowRange rows) {
    if (!is_joined(stretch.first_row + rows.begin))
        return search_queries(watch, {0, queries_->size()}, stretch, rows, nullptr);
    search_queries(watch, {0, join_->queries.begin}, stretch, rows, nullptr);
    search_queries(watch, {join_->queries.end, queries_->size()}, stretch, rows, nullptr);

    const int64_t first = stretch.first_row + rows.begin - queries_->first_row();
    const RowRange own{first, first + rows.size()};
    const int64_t parts = divide_up(own.size(), small_block_queries);
    Mirror& mirror = join_->mirror;
    mirror.turn_to(*queries_, own);
    parallel_for(setting_.threads, parts, [&](int64_t part, int thread) {
        workers_[thread].open(mirror, even_part(own, parts, part));
    });
    // Where rows are sorted, the triangle gives the best thresholds. But only other queries can try the
    // filter.
    const int64_t tried_end = std::min(own.end + 5 * pilot_queries, join_->queries.end);
    search_queries(watch, {own.end, tried_end}, stretch, rows, &*join_);
    search_triangle(watch, {own, &prepare(stretch), rows, &*join_, rows.size() > row_unit()});
    search_queries(watch, {tried_end, join_->queries.end}, stretch, rows, &*join_);
    parallel_for(setting_.threads, parts, [&](int64_t part, int thread) {
        if (!watch.is_given_up())
            add_tally(workers_[thread].close(watch, mirror, even_part(own, parts, part)));
    });
    sharpen_if_needed();
}

void Search::search_queries(Watch& watch, RowRange queries, Chunk stretch, RowRange rows, Join* join) {
    bool is_tried = false;
    for (int64_t begin = queries.begin; begin < queries.end && !watch.is_given_up();) {
        const bool is_pilot =
            !is_tried && rung_ + 1 < ladder_.size() && queries.end - begin > 4 * pilot_queries;
        const int64_t end = is_pilot ? begin + pilot_queries : queries.end;
        search_blocks(watch, {{begin, end}, &prepare(stretch), rows, join, rows.size() > row_unit()});
        is_tried = !sharpen_if_needed();
        begin = end;
    }
}

void Search::search_blocks(Watch& watch, const Task& whole) {
    const int64_t queries = whole.block.size();
    const double cost = setting_.choice.pair_cost * static_cast<double>(queries * whole.rows.size());
    const int threads = cost < min_parallel_cost ? 1 : setting_.threads;

    // Whole multiples of the thread count finish together.
    const int64_t tiles = units_of(whole.block, tile_queries).size();
    int64_t blocks = divide_up(tiles * tile_queries, max_block_queries_);
    int64_t slices = 1;
    if (queries >= threads * std::min(small_block_queries, max_block_queries_)) {
        blocks = std::min(round_up(blocks, threads), tiles);
    } else if (setting_.choice.kind == CpuFilter::sketch && queries == pilot_queries &&
               queries < queries_->size()) {
        // Each slice would start without thresholds, and the pilot would find a sketch useless.
        blocks = std::max(blocks, std::min<int64_t>(threads, tiles));
    } else {
        slices = threads / std::gcd<int64_t>(blocks, threads);
    }
    // To the mirror, queries are rows, and must not come from far to near.
    const int64_t step = whole.join != nullptr ? scattering_step(blocks) : 1;
    run_tasks(watch, threads, blocks * slices, [&](int64_t number) {
        Task task = whole;
        task.block = aligned_part(whole.block, tile_queries, blocks, number * step % blocks);
        task.rows = aligned_part(whole.rows, row_unit(), slices, number / blocks);
        return task;
    });
}

void Search::search_triangle(Watch& watch, const Task& whole) {
    const int64_t blocks =
        divide_up(units_of(whole.block, tile_queries).size() * tile_queries, max_block_queries_);
    const int64_t step = scattering_step(blocks);
    const int64_t slices = setting_.threads > 1 ? triangle_slices : 1;
    run_tasks(watch, setting_.threads, blocks * slices, [&](int64_t number) {
        Task task = whole;
        task.block = aligned_part(whole.block, tile_queries, blocks, number * step % blocks);
        const RowRange rows{whole.rows.begin, whole.rows.begin + task.block.end - whole.block.begin};
        task.rows = aligned_part(rows, row_unit(), slices, number / blocks);
        return task;
    });
}

void Search::run_tasks(Watch& watch, int threads, int64_t count,
                       const std::function<Task(int64_t)>& task_of) {
    parallel_for(threads, count, [&](int64_t number, int thread) {
        const Task task = task_of(number);
        if (!watch.is_given_up() && !task.rows.empty()) add_tally(workers_[thread].search(watch, task));
    });
}

void Search::add_tally(const Tally& tally) {
    const std::scoped_lock lock(tally_lock_);
    filter_tally_ += tally;
    reranked_pairs_ += tally.reranked;
}

void Search::move_to(size_t rung) {
    setting_.choice = ladder_[rung_ = rung];
    filter_tally_ = {};
    kept_.clear();
}

/// Moves up the ladder if the data calls for it. The training rows then need preparing again.
bool Search::sharpen_if_needed() {
    if (rung_ + 1 == ladder_.size() ||
        !is_too_blunt(ladder_[rung_], ladder_[rung_ + 1], setting_.shape.columns, filter_tally_)) {
        return false;
    }
    move_to(rung_ + 1);
    queries_->prepare(queries_->points().rows, queries_->first_row());
    return true;
}

}  // namespace knn::cpu
