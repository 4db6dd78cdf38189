#include "backends/cpu/worker.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <utility>

#include "backends/cpu/selection.hpp"
#include "core/merge.hpp"
#include "core/ordinal.hpp"
#include "core/units.hpp"

namespace knn::cpu {
namespace {

/// About ten milliseconds, in the units of FilterChoice::pair_cost.
constexpr double report_cost = 0x1p28;

/// Panels that are visited in order.
constexpr int64_t stretch_panels = 8;

/// Tally::looked_at is estimated from one in so many.
constexpr size_t hits_per_count = 8;

constexpr CutTerms no_query{INFINITY, 0, 0, 1};

/// The bits of these rows of a panel.
uint64_t row_bits(RowRange rows, int64_t first_row) {
    return ~uint64_t{0} >> (64 - rows.size()) << (rows.begin - first_row);
}

}  // namespace

Worker::Worker(const Setting& setting, const PreparedRows& queries, SharedLists& lists, int64_t max_queries)
    : setting_(setting),
      queries_(queries),
      lists_(lists),
      k_(setting.shape.question.k),
      capacity_(slot_capacity(k_)),
      slots_(max_queries),
      cut_terms_(max_queries),
      mirrored_query_terms_(max_queries),
      mirrored_queries_(max_queries),
      mirrored_row_terms_(setting.kernels->panel_rows * bytes_of<CutTerms> / bytes_of<float>),
      candidates_(max_queries * capacity_),
      hits_(max_queries * setting.kernels->panel_rows),
      hits_by_row_(max_queries * setting.kernels->panel_rows),
      levels_(2 * capacity_),
      rows_(capacity_),
      keys_(capacity_),
      found_(capacity_),
      pairs_(capacity_) {}

int64_t Worker::fixed_bytes(int64_t k, int64_t panel_rows) {
    return bytes_of<Worker> + panel_rows * bytes_of<CutTerms> +
           slot_capacity(k) *
               (3 * bytes_of<int32_t> + bytes_of<double> + bytes_of<Neighbor> + bytes_of<Pair>);
}

int64_t Worker::bytes_per_query(int64_t k, int64_t panel_rows) {
    return bytes_of<Slot> + 2 * bytes_of<CutTerms> + bytes_of<uint8_t> +
           slot_capacity(k) * bytes_of<Candidate> + 2 * panel_rows * bytes_of<Hit>;
}

void Worker::begin(Watch& watch, const Task& task) {
    watch_ = &watch;
    task_ = task;
    tally_ = reported_ = {};
}

Tally Worker::search(Watch& watch, const Task& task) {
    begin(watch, task);
    if (setting_.choice.filter == nullptr) {
        search_exactly();
    } else {
        search_filtered();
    }
    report();
    return tally_;
}

void Worker::open(Mirror& mirror, RowRange queries) {
    for (int64_t query = queries.begin; query < queries.end; ++query)
        mirror.with_slot(query, [&](Slot& slot) { open_slot(slot, INFINITY); });
}

Tally Worker::close(Watch& watch, Mirror& mirror, RowRange queries) {
    begin(watch, {});
    for (int64_t query = queries.begin; query < queries.end && count_pairs(0, 0); ++query) {
        mirror.with_slot(query, [&](Slot& slot) {
            tighten(slot);
            drain(slot);
        });
    }
    report();
    return tally_;
}

bool Worker::count_pairs(int64_t scored, int64_t covered) {
    tally_.pairs += scored;
    unreported_pairs_ += covered;
    const int64_t reranked = tally_.reranked + tally_.screened - reported_.reranked - reported_.screened;
    const double cost = static_cast<double>(tally_.pairs - reported_.pairs) * setting_.choice.pair_cost +
                        static_cast<double>(reranked) * rerank_cost(setting_.shape.columns);
    const auto looks = static_cast<double>(tally_.looked_at - reported_.looked_at);
    return cost + looks * look_cost(setting_.shape.columns) < report_cost || report();
}

bool Worker::report() {
    reported_ = tally_;
    watch_->advance(std::exchange(unreported_pairs_, 0));
    if (task_.may_give_up) watch_->give_up_if_slow();
    return !watch_->is_given_up();
}

void Worker::search_exactly() {
    const RowRange rows = task_.rows;
    const int64_t cached_rows =
        std::min(std::max<int64_t>(mebibyte / 4 / task_.train->points().rows.row_bytes(), 8), capacity_);
    for (int64_t begin = rows.begin; begin < rows.end; begin += cached_rows) {
        const int64_t end = std::min(begin + cached_rows, rows.end);
        for (int64_t query = task_.block.begin; query < task_.block.end; ++query) {
            int64_t count = 0;
            for (int64_t row = begin; row < end; ++row) {
                if (admits(query, row)) rows_[count++] = static_cast<int32_t>(row);
            }
            rerank(query, *task_.train, count);
            if (!count_pairs(end - begin, end - begin)) return;
        }
    }
}

void Worker::search_filtered() {
    open_block();
    // In their own order, rows sorted from far to near would each beat the threshold.
    const RowRange rows = task_.rows;
    const int64_t panel_rows = setting_.kernels->panel_rows;
    const int64_t first_row = rows.begin / panel_rows * panel_rows;
    const int64_t stretch_rows = stretch_panels * panel_rows;
    const int64_t stretches = divide_up(rows.end - first_row, stretch_rows);
    const int64_t step = scattering_step(stretches);
    // Threads that went in step would wait for the same slots of the mirror.
    const int64_t start = task_.join != nullptr ? task_.block.begin * 2654435761 >> 16 : 0;
    const auto stretch_begin = [&](int64_t i) {
        return first_row + (start + i * step) % stretches * stretch_rows;
    };
    for (int64_t i = 0; i < stretches; ++i) {
        const int64_t begin = stretch_begin(i);
        const int64_t end = std::min(begin + stretch_rows, rows.end);
        for (int64_t row = begin; row < end; row += panel_rows) {
            task_.train->prefetch(row + panel_rows < end ? row + panel_rows : stretch_begin(i + 1));
            if (!filter_panel({std::max(row, rows.begin), std::min(row + panel_rows, end)})) return;
        }
    }
    close_block();
}

void Worker::open_block() {
    const RowRange block = task_.block;
    first_query_ = block.begin / tile_queries * tile_queries;
    const int64_t padded_queries = round_up(block.end - first_query_, tile_queries);
    std::fill_n(cut_terms_.data(), padded_queries, no_query);
    std::fill_n(mirrored_queries_.data(), padded_queries, 0);
    const Certificate certificate = setting_.choice.certificate;
    for (int64_t query = block.begin; query < block.end; ++query) {
        const int64_t i = query - first_query_;
        Slot& slot = slots_[i];
        slot = {query, task_.train, &candidates_[i * capacity_]};
        open_slot(slot, is_in_mirror(query) ? task_.join->mirror.threshold(query) : INFINITY);
        cut_terms_[i] = query_cut_terms(certificate, queries_.packed(query), slot.threshold);
        if (task_.join == nullptr) continue;
        mirrored_query_terms_[i] = train_cut_terms(certificate, queries_.packed(query));
        mirrored_queries_[i] = task_.join->copies.is_surplus(query - task_.join->first_counted, k_) ? 0 : 1;
    }
}

void Worker::close_block() {
    for (int64_t query = task_.block.begin; query < task_.block.end && count_pairs(0, 0); ++query) {
        Slot& slot = slots_[query - first_query_];
        tighten(slot);
        if (!is_in_mirror(query)) {
            drain(slot);
            continue;
        }
        task_.join->mirror.with_slot(query, [&](Slot& shared) {
            if (slot.threshold < shared.threshold) lower_threshold(shared, slot.threshold);
            for (const Candidate candidate : std::span(slot.candidates, slot.count))
                add(shared, {candidate.bounds, static_cast<int32_t>(as_query(candidate.row))});
        });
    }
}

bool Worker::filter_panel(RowRange rows) {
    const RowRange block = task_.block;
    const int64_t first_row = rows.begin / setting_.kernels->panel_rows * setting_.kernels->panel_rows;
    FilterJob job{setting_.choice.words,
                  block.end - first_query_,
                  queries_.words(first_query_),
                  task_.train->words(first_row),
                  {cut_terms_.data(), task_.train->terms(first_row), row_bits(rows, first_row)}};
    for (int64_t row = rows.begin; row < rows.end && task_.train->copies().are_found(); ++row)
        job.cuts.wanted_rows ^= is_surplus(row) ? uint64_t{1} << (row - first_row) : 0;
    int64_t covered = block.size() * rows.size();
    if (task_.join != nullptr) {
        job.mirrored = mirrored_cuts(rows, first_row);
        covered = 0;
        for (int64_t own = as_query(rows.begin); own < as_query(rows.end); ++own)
            covered += own < block.begin ? 2 * block.size() : 2 * (block.end - own) - 1;
    }

    Hit* const end =
        std::remove_if(hits_.data(), setting_.choice.filter->run(job, hits_.data()), [&](const Hit& hit) {
            const int64_t query = first_query_ + hit.query;
            return query < block.begin || query >= block.end ||
                   (task_.join != nullptr && as_query(first_row + hit.row) > query);
        });
    std::span hits(hits_.data(), end);
    if (setting_.choice.kind == CpuFilter::sketch) hits = score_in_full(hits, first_row);
    for (const Hit& hit : hits) take_hit(first_query_ + hit.query, first_row + hit.row, hit.accumulator);
    return count_pairs(block.size() * rows.size(), covered);
}

std::span<Hit> Worker::score_in_full(std::span<Hit> hits, int64_t first_row) {
    const PreparedRows& train = *task_.train;
    // Row after row, so that each stays in the first cache, and the next arrives from memory meanwhile.
    std::array<int32_t, 65> ends{};
    for (const Hit& hit : hits) ++ends[hit.row + 1];
    std::partial_sum(ends.begin(), ends.end(), ends.begin());
    for (const Hit& hit : hits) hits_by_row_[ends[hit.row]++] = hit;
    hits = {hits_by_row_.data(), hits.size()};
    // The mirror's hits die away as its thresholds settle, which a pilot is too short to see.
    for (; next_counted_hit_ < hits.size(); next_counted_hit_ += hits_per_count) {
        const Hit& hit = hits[next_counted_hit_];
        if (!(hit.accumulator < cut(cut_terms_[hit.query], train.cut_terms(first_row, hit.row))))
            tally_.looked_at += hits_per_count;
    }
    next_counted_hit_ -= hits.size();
    for (int64_t i = 0; i < std::ssize(hits);) {
        const int64_t end = ends[hits[i].row];
        if (end < std::ssize(hits)) train.prefetch_shorts(first_row + hits[end].row);
        for (const int16_t* row = train.shorts(first_row + hits[i].row); i < end; ++i) {
            hits[i].accumulator = static_cast<float>(setting_.kernels->shorts.dot(
                queries_.shorts(first_query_ + hits[i].query), row, setting_.choice.shorts));
        }
    }
    // Most now prove too far. This loop has no branch that the processor would have to guess.
    size_t kept = 0;
    for (const Hit hit : hits) {
        const int64_t row = first_row + hit.row;
        const float lower =
            score_bounds(setting_.choice.certificate, queries_.rounded(first_query_ + hit.query),
                         train.rounded(row), hit.accumulator)
                .lower;
        const float mirrored =
            task_.join != nullptr ? task_.join->mirror.threshold(as_query(row)) : -INFINITY;
        hits[kept] = hit;
        kept += lower > std::max(slots_[hit.query].threshold, mirrored) ? 0 : 1;
    }
    return hits.first(kept);
}

Cuts Worker::mirrored_cuts(RowRange rows, int64_t first_row) {
    const int64_t panel_rows = setting_.kernels->panel_rows;
    for (int64_t row = first_row; row < first_row + panel_rows; ++row) {
        CutTerms terms = no_query;
        if (row >= rows.begin && row < rows.end) {
            RoundedRow rounded = task_.train->packed(row);
            // All queries have the same margin, where they can change places with rows.
            rounded.margin = queries_.rounded(task_.block.begin).margin;
            terms = query_cut_terms(setting_.choice.certificate, rounded,
                                    task_.join->mirror.threshold(as_query(row)));
        }
        store_cut_terms(terms, &mirrored_row_terms_[row - first_row], panel_rows);
    }
    return {mirrored_query_terms_.data(), mirrored_row_terms_.data(), row_bits(rows, first_row),
            mirrored_queries_.data()};
}

inline void Worker::take_hit(int64_t query, int64_t row, float accumulator) {
    const Certificate certificate = setting_.choice.certificate;
    LevelBounds bounds =
        score_bounds(certificate, queries_.rounded(query), task_.train->rounded(row), accumulator);
    if (std::isnan(bounds.upper)) bounds.upper = INFINITY;
    if (task_.join != nullptr && !(bounds.lower > task_.join->mirror.threshold(as_query(row))))
        take_mirrored_hit(query, row, bounds);

    Slot& slot = slots_[query - first_query_];
    const float threshold = slot.threshold;
    if (bounds.lower > threshold || !admits(query, row)) return;
    add(slot, {bounds, static_cast<int32_t>(row)});
    if (slot.threshold < threshold)
        cut_terms_[query - first_query_] =
            query_cut_terms(certificate, queries_.packed(query), slot.threshold);
}

void Worker::take_mirrored_hit(int64_t query, int64_t row, LevelBounds bounds) {
    const int64_t own = as_query(row);
    if (own == query || mirrored_queries_[query - first_query_] == 0 ||
        !lists_.admission.admits(own, queries_.first_row() + query))
        return;
    task_.join->mirror.with_slot(own, [&](Slot& slot) { add(slot, {bounds, static_cast<int32_t>(query)}); });
}

void Worker::open_slot(Slot& slot, float threshold) {
    schedule_review(slot);
    if (!lists_.seeds.empty()) threshold = std::min(threshold, lists_.seeds[slot.query]);
    const std::scoped_lock lock(lists_.lock(slot.query));
    slot.threshold = std::min(threshold, level(slot, bar_of(slot.query).key));
}

inline void Worker::add(Slot& slot, Candidate candidate) {
    if (candidate.bounds.lower > slot.threshold) return;
    slot.candidates[slot.count++] = candidate;
    if (slot.count < slot.review_count) return;
    tighten(slot);
    if (slot.count > capacity_ * 3 / 4) drain(slot);
    schedule_review(slot);
}

void Worker::schedule_review(Slot& slot) const {
    slot.review_count = std::min(slot.count + std::max({int64_t{8}, k_, slot.count / 2}), capacity_);
}

/// Lowers the threshold to the k-th smallest among the list's levels and the candidates' upper bounds.
void Worker::tighten(Slot& slot) {
    if (slot.count == 0 || lists_.collector != nullptr) return;
    // The candidates can displace only this many entries, at the end of the list.
    const int64_t contested = std::min(slot.count, k_);
    int32_t* end = levels_.data();
    float uncontested_level = -INFINITY;
    {
        const std::scoped_lock lock(lists_.lock(slot.query));
        const std::span<const Neighbor> list = list_of(slot.query);
        if (contested < k_) uncontested_level = level(slot, list[k_ - contested - 1].key);
        for (const Neighbor& entry : list.last(contested)) {
            if (entry == no_neighbor()) break;
            *end++ = to_ordinal(level(slot, entry.key));
        }
    }
    for (const Candidate& candidate : std::span(slot.candidates, slot.count)) {
        *end++ = to_ordinal(candidate.bounds.upper);
    }
    const float contested_level = from_ordinal(kth_smallest({levels_.data(), end}, contested));
    lower_threshold(slot, std::max(contested_level, uncontested_level));
}

void Worker::lower_threshold(Slot& slot, float threshold) {
    slot.threshold = std::min(slot.threshold, threshold);
    int64_t kept = 0;
    for (const Candidate candidate : std::span(slot.candidates, slot.count)) {
        slot.candidates[kept] = candidate;
        kept += candidate.bounds.lower > slot.threshold ? 0 : 1;
    }
    slot.count = kept;
}

/// The likeliest go first, since their keys give a threshold that spares many of the others.
void Worker::drain(Slot& slot) {
    rerank_up_to(slot, slot.threshold);
    rerank_up_to(slot, INFINITY);
}

void Worker::rerank_up_to(Slot& slot, float upper) {
    int64_t taken = 0;
    int64_t kept = 0;
    for (const Candidate candidate : std::span(slot.candidates, slot.count)) {
        rows_[taken] = candidate.row;
        slot.candidates[kept] = candidate;
        const bool is_taken = candidate.bounds.upper <= upper;
        taken += is_taken ? 1 : 0;
        kept += is_taken ? 0 : 1;
    }
    slot.count = kept;
    if (upper > slot.threshold) taken = screen(slot, taken);
    if (taken > 0) lower_threshold(slot, level(slot, rerank(slot.query, *slot.rows, taken).key));
}

/// Thins the first `count` of rows_ where that is cheaper than their keys, and returns how many are left.
int64_t Worker::screen(const Slot& slot, int64_t count) {
    const int64_t query = slot.query;
    const Shape& shape = setting_.shape;
    const Metric metric = shape.question.metric;
    if (count == 0 || setting_.choice.kind != CpuFilter::int8 || !is_euclidean(metric) ||
        shape.train_type != ElementType::float32 || shape.query_type != ElementType::float32)
        return count;
    std::unique_lock lock(lists_.lock(query));
    const double most_key = bar_of(query).key;
    lock.unlock();
    const int64_t kept = setting_.kernels->screen(queries_.points().rows.row(query), slot.rows->points().rows,
                                                  std::span(rows_.data(), count), most_key);
    tally_.screened += count - kept;
    return kept;
}

/// Merges the first `count` of rows_ into the query's list, and returns its new bar.
Neighbor Worker::rerank(int64_t query, const PreparedRows& train, int64_t count) {
    setting_.kernels->keys(queries_.points(), query, train.points(), std::span(rows_.data(), count),
                           keys_.data());
    tally_.reranked += count;
    if (lists_.collector != nullptr) {
        for (int64_t i = 0; i < count; ++i) {
            pairs_[i] = {keys_[i], static_cast<int32_t>(query), static_cast<uint32_t>(rows_[i])};
            tally_.wasted += keys_[i] > bar_of(query).key ? 1 : 0;
        }
        lists_.collector->take({pairs_.data(), static_cast<size_t>(count)}, train.first_row());
        return bar_of(query);
    }
    const std::scoped_lock lock(lists_.lock(query));
    const Neighbor bar = bar_of(query);
    int64_t found = 0;
    for (int64_t i = 0; i < count; ++i) {
        found_[found] = {keys_[i], train.first_row() + rows_[i]};
        found += found_[found] < bar ? 1 : 0;
    }
    std::sort(found_.data(), found_.data() + found);
    merge_into(list_of(query), std::span(found_.data(), found));
    tally_.wasted += count - std::min(found, k_);
    return bar_of(query);
}

float Worker::level(const Slot& slot, double key) const {
    return level_of_key(setting_.choice.certificate, setting_.frame.scale, queries_.key_map(slot.query), key);
}

bool Worker::is_surplus(int64_t row) const {
    return task_.train->copies().is_surplus(row, k_) && lists_.can_spare_copies();
}

inline bool Worker::admits(int64_t query, int64_t row) const {
    return !is_surplus(row) && lists_.admission.admits(query, task_.train->first_row() + row);
}

int64_t Worker::as_query(int64_t row) const {
    return task_.train->first_row() - queries_.first_row() + row;
}

bool Worker::is_in_mirror(int64_t query) const {
    return task_.join != nullptr && query < task_.join->mirror.queries().end;
}

std::span<Neighbor> Worker::list_of(int64_t query) const {
    return lists_.lists.subspan(query * k_, k_);
}

Neighbor Worker::bar_of(int64_t query) const {
    if (lists_.collector != nullptr) return lists_.collector->limit();
    const Neighbor last = list_of(query).back();
    return lists_.limits.empty() ? last : std::min(last, lists_.limits[query]);
}

}  // namespace knn::cpu
