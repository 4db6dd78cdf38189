#include "backends/cpu/worker.hpp"

#include <algorithm>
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

/// A step that visits each of `count` places once and spreads out from the start, like the golden angle.
int64_t scattering_step(int64_t count) {
    int64_t step = count * 618 / 1000;
    while (std::gcd(step, count) != 1) ++step;
    return step;
}

}  // namespace

Worker::Worker(const Setting& setting, const PreparedRows& queries, SharedLists& lists, int64_t max_queries)
    : setting_(setting),
      queries_(queries),
      lists_(lists),
      k_(setting.shape.question.k),
      capacity_(capacity_for(k_)),
      slots_(max_queries),
      cut_terms_(max_queries),
      candidates_(max_queries * capacity_),
      hits_(max_queries * setting.kernels->panel_rows),
      levels_(2 * capacity_),
      rows_(capacity_),
      keys_(capacity_),
      found_(capacity_),
      pairs_(capacity_) {}

int64_t Worker::capacity_for(int64_t k) {
    return std::min<int64_t>(4 * k + 216, 8192);
}

int64_t Worker::fixed_bytes(int64_t k) {
    return bytes_of<Worker> +
           capacity_for(k) * (3 * bytes_of<int32_t> + bytes_of<double> + bytes_of<Neighbor> + bytes_of<Pair>);
}

int64_t Worker::bytes_per_query(int64_t k, int64_t panel_rows) {
    return bytes_of<Slot> + bytes_of<CutTerms> + capacity_for(k) * bytes_of<Candidate> +
           panel_rows * bytes_of<Hit>;
}

Tally Worker::search(Watch& watch, RowRange block, const PreparedRows& train, RowRange rows,
                     bool may_give_up) {
    train_ = &train;
    may_give_up_ = may_give_up;
    watch_ = &watch;
    block_ = block;
    tally_ = reported_ = {};
    if (setting_.choice.filter == nullptr) {
        search_exactly(rows);
    } else {
        search_filtered(rows);
    }
    report();
    return tally_;
}

bool Worker::count_pairs(int64_t pairs) {
    tally_.pairs += pairs;
    const int64_t reranked = tally_.reranked + tally_.screened - reported_.reranked - reported_.screened;
    const double cost = static_cast<double>(tally_.pairs - reported_.pairs) * setting_.choice.pair_cost +
                        static_cast<double>(reranked) * rerank_cost(setting_.shape.columns);
    return cost < report_cost || report();
}

bool Worker::report() {
    watch_->advance(tally_.pairs - std::exchange(reported_, tally_).pairs);
    if (may_give_up_) watch_->give_up_if_slow();
    return !watch_->is_given_up();
}

void Worker::search_exactly(RowRange rows) {
    const int64_t cached_rows =
        std::min(std::max<int64_t>(mebibyte / 4 / train_->points().rows.row_bytes(), 8), capacity_);
    for (int64_t begin = rows.begin; begin < rows.end; begin += cached_rows) {
        for (int64_t query = block_.begin; query < block_.end; ++query) {
            int64_t count = 0;
            for (int64_t row = begin; row < std::min(begin + cached_rows, rows.end); ++row) {
                if (admits(query, row)) rows_[count++] = static_cast<int32_t>(row);
            }
            rerank(query, count);
            if (!count_pairs(std::min(cached_rows, rows.end - begin))) return;
        }
    }
}

void Worker::search_filtered(RowRange rows) {
    std::fill_n(cut_terms_.data(), round_up(block_.size(), tile_queries), CutTerms{INFINITY, 0, 0, 1});
    for (int64_t i = 0; i < block_.size(); ++i) {
        const int64_t query = block_.begin + i;
        Slot& slot = slots_[i];
        slot = {query, &candidates_[i * capacity_], 0, 0, INFINITY};
        schedule_review(slot);
        const std::scoped_lock lock(lists_.lock(query));
        lower_threshold(slot, level(slot, bar_of(query).key));
    }

    // In their own order, rows sorted from far to near would each beat the threshold.
    const int64_t panel_rows = setting_.kernels->panel_rows;
    const int64_t stretch_rows = stretch_panels * panel_rows;
    const int64_t stretches = divide_up(rows.size(), stretch_rows);
    const int64_t step = scattering_step(stretches);
    for (int64_t i = 0; i < stretches; ++i) {
        const int64_t begin = rows.begin + i * step % stretches * stretch_rows;
        const int64_t end = std::min(begin + stretch_rows, rows.end);
        const int64_t next_begin = rows.begin + (i + 1) * step % stretches * stretch_rows;
        for (int64_t row = begin; row < end; row += panel_rows) {
            train_->prefetch(row + panel_rows < end ? row + panel_rows : next_begin);
            filter_panel(row);
            if (!count_pairs(block_.size() * std::min(panel_rows, end - row))) return;
        }
    }

    for (int64_t i = 0; i < block_.size(); ++i) {
        tighten(slots_[i]);
        drain(slots_[i]);
        if (!count_pairs(0)) return;
    }
}

void Worker::filter_panel(int64_t first_row) {
    const FilterChoice& choice = setting_.choice;
    const FilterJob job{choice.words,
                        block_.size(),
                        queries_.words(block_.begin),
                        cut_terms_.data(),
                        train_->words(first_row),
                        train_->terms(first_row)};
    for (const Hit& hit : std::span(hits_.data(), choice.filter->run(job, hits_.data()))) {
        const int64_t row = first_row + hit.row;
        if (hit.query >= block_.size() || row >= train_->size()) continue;
        Slot& slot = slots_[hit.query];
        LevelBounds bounds = score_bounds(choice.certificate, queries_.rounded(slot.query),
                                          train_->rounded(row), hit.accumulator);
        if (bounds.lower > slot.threshold || !admits(slot.query, row)) continue;
        if (std::isnan(bounds.upper)) bounds.upper = INFINITY;
        slot.candidates[slot.count++] = {bounds, static_cast<int32_t>(row)};
        if (slot.count == slot.review_count) review(slot);
    }
}

void Worker::review(Slot& slot) {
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
    cut_terms_[slot.query - block_.begin] =
        query_cut_terms(setting_.choice.certificate, queries_.rounded(slot.query), slot.threshold);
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
    if (upper > slot.threshold) taken = screen(slot.query, taken);
    if (taken > 0) lower_threshold(slot, level(slot, rerank(slot.query, taken).key));
}

/// Thins the first `count` of rows_ where that is cheaper than their keys, and returns how many are left.
int64_t Worker::screen(int64_t query, int64_t count) {
    const Shape& shape = setting_.shape;
    const Metric metric = shape.question.metric;
    if (count == 0 || setting_.choice.kind != CpuFilter::int8 || !is_euclidean(metric) ||
        shape.train_type != ElementType::float32 || shape.query_type != ElementType::float32)
        return count;
    std::unique_lock lock(lists_.lock(query));
    const double most_key = bar_of(query).key;
    lock.unlock();
    const int64_t kept = setting_.kernels->screen(queries_.points().rows.row(query), train_->points().rows,
                                                  std::span(rows_.data(), count), most_key);
    tally_.screened += count - kept;
    return kept;
}

/// Merges the first `count` of rows_ into the query's list, and returns its new bar.
Neighbor Worker::rerank(int64_t query, int64_t count) {
    setting_.kernels->keys(queries_.points(), query, train_->points(), std::span(rows_.data(), count),
                           keys_.data());
    tally_.reranked += count;
    if (lists_.collector != nullptr) {
        for (int64_t i = 0; i < count; ++i) {
            pairs_[i] = {keys_[i], static_cast<int32_t>(query), static_cast<uint32_t>(rows_[i])};
            tally_.wasted += keys_[i] > bar_of(query).key ? 1 : 0;
        }
        lists_.collector->take({pairs_.data(), static_cast<size_t>(count)}, train_->first_row());
        return bar_of(query);
    }
    const std::scoped_lock lock(lists_.lock(query));
    const Neighbor bar = bar_of(query);
    int64_t found = 0;
    for (int64_t i = 0; i < count; ++i) {
        found_[found] = {keys_[i], train_->first_row() + rows_[i]};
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

bool Worker::admits(int64_t query, int64_t row) const {
    return lists_.admission.admits(query, train_->first_row() + row);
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
