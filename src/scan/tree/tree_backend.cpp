// A back end that prunes: which rows make which tree, and which trees are kept. An Engine does the work.

#include <fmt/format.h>

#include <algorithm>
#include <mutex>
#include <utility>

#include "core/environment.hpp"
#include "core/error.hpp"
#include "scan/residence.hpp"
#include "scan/tree/engine.hpp"
#include "scan/tree/sampling.hpp"
#include "scan/watch.hpp"

namespace knn::tree {
namespace {

/// A scan can end only between trees. This is about the longest that building one, or taking a batch of the
/// preferred size through one, should take.
constexpr double tree_seconds = 8;
/// Fewer rows are not worth a tree of their own.
constexpr int64_t least_tree_rows = 4096;

int64_t whole_rows(double rows, int64_t least, int64_t most) {
    return static_cast<int64_t>(std::clamp(rows, static_cast<double>(least), static_cast<double>(most)));
}

/// Hands out a run's rows in pieces that need not end where its chunks do.
class Feeder {
public:
    explicit Feeder(ChunkRun& run) : run_(run) {}

    /// At least one row, of which the run must have one left.
    Chunk take(int64_t most_rows) {
        if (rest_.rows.rows == 0) {
            const Stopwatch waiting;
            rest_ = run_.next().value();
            wait_seconds_ += waiting.seconds();
        }
        const int64_t rows = std::min(most_rows, rest_.rows.rows);
        const Chunk front{rest_.rows.slice({0, rows}), rest_.first_row};
        rest_ = {rest_.rows.slice({rows, rest_.rows.rows}), rest_.first_row + rows};
        return front;
    }

    [[nodiscard]] double wait_seconds() const { return wait_seconds_; }

private:
    ChunkRun& run_;
    Chunk rest_;
    double wait_seconds_ = 0;
};

class TreeBackend final : public Backend {
public:
    TreeBackend(std::unique_ptr<Backend> filter, std::unique_ptr<Engine> engine,
                std::unique_ptr<Engine> stand_in, std::optional<Method> forced)
        : filter_(std::move(filter)),
          first_choice_(std::move(engine)),
          stand_in_(std::move(stand_in)),
          forced_(forced) {}

    [[nodiscard]] Forecast forecast(const Shape& shape, RowsView train, RowsView queries) const override;
    [[nodiscard]] Footprint footprint(const Shape& shape) const override;
    HostBuffer allocate_host(int64_t bytes) override { return filter_->allocate_host(bytes); }
    void configure(const Shape& shape, const Sizes& sizes, RowsView sample) override;
    void ask(const Shape& shape, int64_t batch_rows) override;
    ScanOutcome scan(const ScanRequest& request, ChunkRun& run) override;
    [[nodiscard]] const DeviceArrays* device_arrays() const override { return filter_->device_arrays(); }
    [[nodiscard]] std::string filter_name() const override {
        return uses_trees_ ? engine_->name() : filter_->filter_name();
    }

private:
    static bool needs_trees(const Shape& shape) {
        return shape.method == Method::tree || shape.question.needs_trees();
    }

    [[nodiscard]] Engine& engine_for(const Shape& shape) const {
        return first_choice_->serves(shape) ? *first_choice_ : *stand_in_;
    }
    void configure_trees(const Shape& shape);

    [[nodiscard]] double pair_seconds(const Shape& shape) const;
    [[nodiscard]] int64_t most_tree_rows(const Shape& shape, const Sizes& sizes) const;
    ScanOutcome scan_trees(const ScanRequest& request, ChunkRun& run);
    void build(Span span, Feeder& feeder);
    /// False if the tree was given up.
    bool search(Watch& watch, int64_t queries, Span span, bool is_last, ScanOutcome& outcome);

    std::unique_ptr<Backend> filter_;
    std::unique_ptr<Engine> first_choice_;
    std::unique_ptr<Engine> stand_in_;
    /// One of those two.
    Engine* engine_ = first_choice_.get();
    std::optional<Method> forced_;
    /// The search for which `filter_` holds memory.
    std::optional<Shape> filtered_shape_;

    bool uses_trees_ = false;
    Sizes sizes_;
    Residence residence_;
    int64_t slot_multiple_ = 1;
    int64_t tree_rows_ = 0;
    /// Trees that are held have more rows than that.
    bool must_rebuild_ = false;
    /// See Watch.
    double most_tree_pairs_ = HUGE_VAL;
    std::optional<RowRange> loaded_batch_;
};

double TreeBackend::pair_seconds(const Shape& shape) const {
    // Boxes and bookkeeping cost about as much as two more columns.
    return engine_for(shape).speeds().value_seconds * static_cast<double>(shape.columns + 2);
}

Forecast TreeBackend::forecast(const Shape& shape, RowsView train, RowsView queries) const {
    const Question& question = shape.question;
    const bool weighs_trees = may_prune(question, shape.columns) && forced_ != Method::filter;
    Forecast costs;
    if (question.needs_trees() || weighs_trees) {
        const Speeds speeds = engine_for(shape).speeds();
        const Reach reach = sample_reach(shape, train, queries, speeds.hides_latency);
        const auto k = static_cast<double>(question.k);
        costs.tree = {.row_seconds = speeds.ordering_seconds,
                      .query_seconds =
                          speeds.ordering_seconds + k * (speeds.neighbor_seconds + k * speeds.entry_seconds),
                      .search_seconds = reach.factor * pair_seconds(shape),
                      .growth = reach.growth};
    }
    if (!question.needs_trees() && !(weighs_trees && forced_ == Method::tree))
        costs.filter = filter_->forecast(shape, train, queries).filter;
    if (costs.filter && costs.tree && shape.collected_key) {
        // The filter bears what the radius costs it beyond the most that it could cost the trees.
        const Haul haul = sample_haul(shape, train, queries);
        costs.filter->search_seconds += std::max(
            haul.within * costs.filter->collected_seconds - haul.measured * pair_seconds(shape), 0.0);
    }
    return costs;
}

Footprint TreeBackend::footprint(const Shape& shape) const {
    if (!needs_trees(shape)) return filter_->footprint(shape);
    Footprint footprint = first_choice_->footprint(shape);
    if (stand_in_) {
        // The next question may be for either.
        const Footprint other = stand_in_->footprint(shape);
        for (const auto field : {&Footprint::host_bytes_per_query, &Footprint::host_bytes_per_row,
                                 &Footprint::host_fixed_bytes, &Footprint::device_row_multiple})
            footprint.*field = std::max(footprint.*field, other.*field);
    }
    footprint.preferred_chunk_rows = divide_up(8 * mebibyte, shape.columns * element_bytes(shape.train_type));
    // The more queries a batch has, the closer together they lie, and the more of their leaves are in a
    // cache.
    const int64_t query_bytes =
        shape.columns * element_bytes(shape.query_type) + shape.question.k * int64_t{sizeof(Neighbor)};
    footprint.preferred_batch_rows =
        std::min(whole_rows(tree_seconds / (widest_reach(shape) * pair_seconds(shape)), 16384, max_rows),
                 divide_up(512 * mebibyte, query_bytes));
    return footprint;
}

int64_t TreeBackend::most_tree_rows(const Shape& shape, const Sizes& sizes) const {
    double rows = tree_seconds / engine_->speeds().ordering_seconds;
    // In many columns every pair may have to be measured.
    if (shape.columns > max_pruned_columns)
        rows = std::min(rows, tree_seconds / (pair_seconds(shape) * static_cast<double>(sizes.batch_rows)));
    return std::min(sizes.device_rows, round_up(whole_rows(rows, least_tree_rows, max_rows), slot_multiple_));
}

void TreeBackend::configure(const Shape& shape, const Sizes& sizes, RowsView sample) {
    uses_trees_ = needs_trees(shape);
    if (!uses_trees_) {
        engine_->release();
        filtered_shape_ = shape;
        return filter_->configure(shape, sizes, sample);
    }
    if (const std::optional<Shape> last = std::exchange(filtered_shape_, std::nullopt)) {
        // The budget has no room for what the filter kept from that search.
        filter_->configure(*last, {.device_rows = 2 * filter_->footprint(*last).device_row_multiple},
                           {nullptr, 0, last->columns, last->train_type});
    }
    sizes_ = sizes;
    configure_trees(shape);
    ask(shape, sizes.batch_rows);
}

void TreeBackend::configure_trees(const Shape& shape) {
    engine_->release();
    engine_ = &engine_for(shape);
    slot_multiple_ = footprint(shape).device_row_multiple;
    residence_ = {sizes_.device_rows, slot_multiple_, sizes_.resident};
    tree_rows_ = most_tree_rows(shape, sizes_);
    engine_->configure(shape, sizes_, tree_rows_);
    engine_->take_longest_launch_seconds();
}

void TreeBackend::ask(const Shape& shape, int64_t batch_rows) {
    if (!uses_trees_) return filter_->ask(shape, batch_rows);
    if (std::max(shape.question.k, batch_rows) > max_rows) {
        throw InputError(
            fmt::format("a tree cannot take k = {} with {} queries a batch. Lower -k or --batch-rows to {}.",
                        shape.question.k, batch_rows, max_rows));
    }
    if (engine_ != &engine_for(shape)) configure_trees(shape);
    loaded_batch_.reset();
    engine_->ask(shape, batch_rows);
}

ScanOutcome TreeBackend::scan(const ScanRequest& request, ChunkRun& run) {
    if (!uses_trees_) return filter_->scan(request, run);
    try {
        return scan_trees(request, run);
    } catch (...) {
        engine_->quiesce();
        throw;
    }
}

ScanOutcome TreeBackend::scan_trees(const ScanRequest& request, ChunkRun& run) {
    const RowRange queries{request.batch.first_row, request.batch.first_row + request.batch.rows.rows};
    if (std::exchange(loaded_batch_, queries) != queries) engine_->load(request.batch);
    engine_->begin(request);

    const RowRange rows = run.rows();
    if (std::exchange(must_rebuild_, false)) residence_.clear();
    Residence::Stay& stay = residence_.admit(rows);
    run.skip(stay.held_rows());

    ScanOutcome outcome{{rows.begin, rows.begin}};
    Feeder feeder(run);
    Watch watch(request, most_tree_pairs_);
    for (size_t tree = 0; outcome.finished != rows && !watch.is_ending(); ++tree) {
        const int64_t done = outcome.finished.size();
        const bool is_held = tree < stay.span_ends.size();
        const int64_t count = is_held ? stay.span_ends[tree] - done
                                      : residence_.span_rows(stay, std::min(rows.size() - done, tree_rows_));
        const Span span{stay.first_slot + (stay.fits ? done : 0), rows.begin + done, static_cast<int>(count)};
        if (!is_held) build(span, feeder);
        if (!is_held && stay.fits) stay.span_ends.push_back(done + count);
        if (!search(watch, queries.size(), span, done + count == rows.size(), outcome)) break;
    }
    engine_->finish();
    outcome.read_wait_seconds = feeder.wait_seconds();
    outcome.longest_launch_seconds = engine_->take_longest_launch_seconds();
    return outcome;
}

void TreeBackend::build(Span span, Feeder& feeder) {
    for (int64_t staged = 0; staged < span.rows;) {
        const Chunk chunk = feeder.take(span.rows - staged);
        engine_->stage(span, chunk);
        staged += chunk.rows.rows;
    }
    engine_->build(span);
}

bool TreeBackend::search(Watch& watch, int64_t queries, Span span, bool is_last, ScanOutcome& outcome) {
    std::mutex mutex;
    int64_t passed = 0;
    int64_t measured = 0;
    // Smaller trees cost more where they prune. Where they do not, they give places to stop for nothing.
    const auto should_be_smaller = [&] { return span.rows > 2 * least_tree_rows && 4 * measured > passed; };
    watch.begin_piece(queries * span.rows);
    engine_->search(span, is_last, [&](int64_t more_queries, int64_t more_pairs) {
        const std::scoped_lock lock(mutex);
        // On a device all queries may be far on their way before the first is through.
        const int64_t before = std::max(passed, measured);
        passed += more_queries * span.rows;
        measured += more_pairs;
        watch.advance(std::min(std::max(passed, measured), queries * span.rows) -
                      std::min(before, queries * span.rows));
        if (passed > 0 && should_be_smaller()) watch.give_up_if_slow();
        return !watch.is_given_up();
    });
    outcome.reranked_pairs += measured;
    if (watch.end_piece()) {
        outcome.finished.end += span.rows;
        // Counts within several radii may measure a pair once for each.
        outcome.pruned_pairs += std::max<int64_t>(passed - measured, 0);
        return true;
    }
    if (should_be_smaller()) {
        const int64_t rows =
            whole_rows(most_tree_pairs_ / static_cast<double>(queries), least_tree_rows, span.rows / 2);
        tree_rows_ = std::min(tree_rows_, round_up(rows, slot_multiple_));
        must_rebuild_ = true;
    }
    return false;
}

}  // namespace

std::unique_ptr<Backend> with_trees(std::unique_ptr<Backend> filter, std::unique_ptr<Engine> engine,
                                    std::unique_ptr<Engine> stand_in) {
    return std::make_unique<TreeBackend>(std::move(filter), std::move(engine), std::move(stand_in),
                                         read_choice<Method>("KNN_PRUNING", {"off", "on"}));
}

}  // namespace knn::tree
