#include "cluster/block_engine.hpp"

#include <algorithm>
#include <random>

#include "core/strided.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

/// Between two looks for a stop.
constexpr int64_t most_read_bytes = 256 * mebibyte;
constexpr int64_t most_sampled_queries = 1024;

Rows rows_like(const RowSource& source, const std::byte* data, int64_t rows, const int32_t* groups) {
    return {.data = data,
            .rows = rows,
            .columns = source.columns(),
            .type = type_of(source.type()),
            .groups = groups};
}

}  // namespace

BlockEngine::BlockEngine(const Group& group, Backend& backend, const Job& job, const BlockPlan& plan,
                         std::function<void(double)> progress)
    : group_(group), job_(job), plan_(plan), progress_(std::move(progress)) {
    const PhaseTimer timer("setup", &report_.seconds.setup);
    const bool spans_ranks = plan.split == Split::train;
    const IndexOptions options{.metric = std::string(metric_name(job.question.metric)),
                               .box = job.question.box,
                               .skip_invalid = job.goal.skip_invalid && !plan.buckets,
                               .memory = plan.budget.memory_bytes,
                               .copy = false,
                               .progress = [this](double) { report_progress(0); }};
    Site site{.backend = {&backend, [](Backend*) {}},
              .budget = plan.budget,
              .chunk_rows = plan.chunk_rows,
              .expected_queries = divide_up(job.query_rows().size(), spans_ranks ? 1 : group.size()),
              .method = plan.method};
    together(
        [&] { engine_ = SpreadEngine::open(spans_ranks ? group : Group::solo(), std::move(site), options); });
    engine_->set_locate([this](int64_t row) { return job_.train.locate(plan_.part.begin + row); });

    group.agree([&] {
        if (!plan.holds_part) return;
        part_ = AlignedArray<std::byte>(plan.part.size() * job.train.row_bytes());
        read(job.train, plan.part, part_.data());
    });
    const Rows rows = plan.holds_part ? rows_like(job.train, part_.data(), plan.part.size(),
                                                  job.train_groups.from(plan.part.begin))
                                      : streamed(job.train, plan.part, job.train_groups);
    together([&] { engine_->add(rows); });
    if (plan.buckets) engine_->use_buckets({*plan.buckets, job.goal.skip_invalid, job.scratch_folder});
}

Rows BlockEngine::streamed(const RowSource& source, RowRange rows, const GroupCodes& groups) const {
    Rows described = rows_like(source, nullptr, rows.size(), groups.from(rows.begin));
    described.read = [this, &source, rows](int64_t first, int64_t count, void* out) {
        if (is_abandoned_) throw Error("the block was abandoned.", ExitCode::stopped);
        source.read({rows.begin + first, rows.begin + first + count}, static_cast<std::byte*>(out),
                    plan_.reader_threads);
    };
    return described;
}

void BlockEngine::expect(std::span<const RowRange> blocks) {
    if (blocks.size() < 2) return;
    group_.agree([&] {
        for (const RowRange block : blocks.subspan(1)) {
            const int64_t first = job_.query_rows().begin + own_share(block).begin;
            engine_->expect(
                streamed(job_.queries, {first, first + own_share(block).size()}, job_.query_groups),
                [this, first](int64_t query) { return job_.queries.locate(first + query); });
        }
    });
}

void BlockEngine::together(const std::function<void()>& call) const {
    plan_.split == Split::train ? call() : group_.agree(call);
}

void BlockEngine::report_progress(double share) {
    try {
        progress_(share);
    } catch (...) {
        is_abandoned_ = true;
        throw;
    }
}

void BlockEngine::read(const RowSource& source, RowRange rows, std::byte* out) const {
    const int64_t piece_rows = divide_up(most_read_bytes, source.row_bytes());
    for (int64_t begin = rows.begin; begin < rows.end; begin += piece_rows) {
        progress_(0);
        source.read({begin, std::min(begin + piece_rows, rows.end)},
                    out + (begin - rows.begin) * source.row_bytes(), plan_.reader_threads);
    }
}

void BlockEngine::record(const std::function<void(const SearchOptions&)>& call) {
    const SearchOptions options{.radius = job_.goal.aim == Aim::nearest ? job_.question.radius : std::nullopt,
                                .group = job_.question.grouping,
                                .progress = [this](double share) { report_progress(share); },
                                .statistics = &last_};
    together([&] { call(options); });

    report_.seconds.scan += last_.scan_seconds;
    report_.seconds.read_wait += last_.read_wait_seconds;
    report_.pairs.pruned += static_cast<Pairs>(last_.pruned_pairs);
    report_.pairs.reranked += last_.reranked_pairs;
    report_.longest_launch_seconds = std::max(report_.longest_launch_seconds, last_.longest_launch_seconds);
    if (Buckets* buckets = engine_->buckets()) {
        report_.bucket_rows = {buckets->own_rows()};
        report_.bytes_spilled = buckets->depot().spilled_bytes;
        report_.method = Method::tree;
    }
    if (last_.filter.empty()) return;
    report_.filter_name = last_.filter;
    report_.method = last_.by_trees ? Method::tree : Method::filter;
}

void BlockEngine::ask(const Rows& queries, std::optional<int64_t> first_row,
                      const std::function<int64_t(int64_t)>& number,
                      const std::function<void(const Asking&)>& call) {
    const Queries given = queries;
    record([&](const SearchOptions& options) {
        call({given, options, first_row, [&](int64_t query) { return job_.queries.locate(number(query)); }});
    });
}

void BlockEngine::ask(RowRange own, const std::function<void(const Asking&)>& call) {
    const RowRange rows{job_.query_rows().begin + own.begin, job_.query_rows().begin + own.end};
    const int64_t row_bytes = job_.queries.row_bytes();
    const bool are_held = plan_.holds_part && &job_.queries == &job_.train &&
                          plan_.part.begin <= rows.begin && rows.end <= plan_.part.end;
    AlignedArray<std::byte> fetched;
    group_.agree([&] {
        if (are_held || plan_.buckets || rows.empty()) return;
        const PhaseTimer timer("read_wait", &report_.seconds.read_wait);
        fetched = AlignedArray<std::byte>(rows.size() * row_bytes);
        read(job_.queries, rows, fetched.data());
    });
    const std::byte* data =
        are_held ? part_.data() + (rows.begin - plan_.part.begin) * row_bytes : fetched.data();
    const bool are_rows = job_.question.exclude_self || job_.goal.aim == Aim::components;
    ask(
        plan_.buckets ? streamed(job_.queries, rows, job_.query_groups)
                      : rows_like(job_.queries, data, rows.size(), job_.query_groups.from(rows.begin)),
        are_rows ? std::optional(rows.begin - job_.train_rows().begin) : std::nullopt,
        [&](int64_t query) { return rows.begin + query; }, call);
}

void BlockEngine::renumber(std::span<int64_t> rows) const {
    if (const int64_t first = job_.train_rows().begin; first > 0) {
        for (int64_t& row : rows) row += row < 0 ? 0 : first;
    }
}

Neighbors BlockEngine::nearest(RowRange block) {
    const RowRange own = own_share(block);
    const int64_t k = job_.question.k;
    Neighbors found{own.size(), k};
    ask(own, [&](const Asking& asking) {
        engine_->search(asking, k, [&] {
            found.distances.resize(own.size() * k);
            found.neighbors.resize(own.size() * k);
            return Output{found.distances.data(), found.neighbors.data(), own.size()};
        });
    });
    renumber(found.neighbors);
    return found;
}

std::vector<int64_t> BlockEngine::count(RowRange block) {
    const std::vector<double> radii =
        job_.goal.aim == Aim::counts ? job_.goal.radii : std::vector{*job_.question.radius};
    std::vector<int64_t> counts;
    ask(own_share(block), [&](const Asking& asking) { counts = engine_->count(asking, radii); });
    return counts;
}

Ragged BlockEngine::within(RowRange block) {
    Ragged found;
    ask(own_share(block),
        [&](const Asking& asking) { found = engine_->within(asking, *job_.question.radius); });
    renumber(found.neighbors);
    return found;
}

Ragged BlockEngine::within(int64_t query, Page& page) {
    Ragged found;
    ask({query, query + (group_.is_root() ? 1 : 0)},
        [&](const Asking& asking) { found = engine_->within(asking, *job_.question.radius, &page); });
    group_.broadcast(std::as_writable_bytes(std::span(&page, 1)));
    renumber(found.neighbors);
    return found;
}

void BlockEngine::connect(RowRange block, std::span<int64_t> parents) {
    ask(own_share(block),
        [&](const Asking& asking) { engine_->connect(asking, *job_.question.radius, parents); });
}

void BlockEngine::label(const std::function<void(RowRange, std::span<const int64_t>)>& use) {
    const int64_t first = plan_.part.begin - job_.train_rows().begin;
    const Labeller labeller{job_.goal.min_size, [&](RowRange own, std::span<int64_t> labels) {
                                renumber(labels);
                                use({first + own.begin, first + own.end}, labels);
                            }};
    record([&](const SearchOptions& options) { engine_->label(*job_.question.radius, options, labeller); });
}

int64_t BlockEngine::estimate_entries() {
    const RowRange queries = job_.query_rows();
    const int64_t sample =
        std::min({queries.size(), most_sampled_queries, std::max<int64_t>(plan_.most_entries / 8, 1)});
    if (sample == 0) return 0;
    const RowRange own = own_share({0, sample});
    const int64_t row_bytes = job_.queries.row_bytes();
    std::vector<int64_t> numbers;
    std::vector<int32_t> groups;
    std::vector<std::byte> rows(own.size() * row_bytes);
    group_.agree([&] {
        for (int64_t i = own.begin; i < own.end; ++i) {
            const RowRange stretch = even_part(queries, sample, i);
            const int64_t row = stretch.begin + static_cast<int64_t>(std::mt19937_64(i)() % stretch.size());
            read(job_.queries, {row, row + 1}, &rows[(i - own.begin) * row_bytes]);
            numbers.push_back(row);
            if (const int32_t* group = job_.query_groups.from(row)) groups.push_back(*group);
        }
    });
    std::vector<int64_t> counts;
    ask(
        rows_like(job_.queries, rows.data(), own.size(), groups.empty() ? nullptr : groups.data()),
        std::nullopt, [&](int64_t query) { return numbers[query]; },
        [&](const Asking& asking) { counts = engine_->count(asking, {*job_.question.radius}); });

    // Scattered queries cannot be told to leave out their own rows.
    const bool finds_self = job_.question.exclude_self && job_.question.grouping != Grouping::other;
    int64_t entries = 0;
    for (size_t i = 0; i < counts.size(); ++i) {
        const bool is_row = job_.train_rows().begin <= numbers[i] && numbers[i] < job_.train_rows().end;
        entries += counts[i] - (finds_self && is_row && counts[i] > 0 ? 1 : 0);
    }
    return static_cast<int64_t>(
        std::min(Pairs{group_.reduce(Reduction::sum, entries)} * queries.size() / sample, Pairs{INT64_MAX}));
}

int64_t BlockEngine::skipped_rows() const {
    return group_.reduce(plan_.split == Split::train ? Reduction::sum : Reduction::max,
                         engine_->own_skipped_rows());
}

}  // namespace knn
