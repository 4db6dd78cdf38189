#include "cluster/search.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cluster/pipeline.hpp"
#include "cluster/sample.hpp"
#include "cluster/tournament/tournament.hpp"
#include "core/lens.hpp"
#include "core/validate.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

void check_range(std::string_view option, const std::optional<RowRange>& range, const RowSource& table) {
    if (!range || (0 <= range->begin && range->begin <= range->end && range->end <= table.rows())) return;
    throw InputError(
        fmt::format("{} {}:{} does not lie within the table, which has {} rows. Choose a range within 0:{}.",
                    option, range->begin, range->end, table.rows(), table.rows()));
}

void check_selected_k(const Question& question, RowRange train, RowRange queries, bool is_selected) {
    if (question.k < 1) throw InputError(fmt::format("k is {}, and must be at least 1.", question.k));
    const std::string_view where = is_selected ? " in --train-rows" : "";
    if (question.exclude_self && overlap(train, queries) && question.k >= train.size()) {
        throw InputError(
            fmt::format("k is {}, but each of the {} rows{} has only {} others. Lower -k, or count the row "
                        "itself with --include-self.",
                        question.k, train.size(), where, train.size() - 1));
    }
    if (question.k > train.size()) {
        throw InputError(fmt::format("k is {}, but there are only {} training rows{}. Lower -k.", question.k,
                                     train.size(), where));
    }
}

std::optional<Offer> offer_of(const Backend& backend, Shape shape, Method method,
                              const std::optional<Cost>& cost) {
    if (!cost) return std::nullopt;
    shape.method = method;
    return Offer{*cost, backend.footprint(shape)};
}

void set_work(Plan& plan, std::vector<WorkItem> work) {
    plan.work = std::move(work);
    plan.batches = 0;
    for (const WorkItem& item : plan.work) plan.batches += divide_up(item.queries.size(), plan.batch_rows);
}

/// Collective. Returns this rank's own numbers.
SearchReport run_loops(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                       ResultSink* sink, const Plan& plan, const ProgressCallback& progress,
                       const Stopping& stopping) {
    const auto run_pipeline = [&](const Plan& of, const ProgressCallback& callback) {
        std::unique_ptr<Pipeline> pipeline;
        group.agree([&] {
            pipeline =
                std::make_unique<Pipeline>(group, backend, train, queries, sink, of, callback, stopping);
        });
        return pipeline->run();
    };
    if (!plan.tournament) return run_pipeline(plan, progress);

    std::unique_ptr<Tournament> tournament;
    group.agree([&] {
        tournament = std::make_unique<Tournament>(group, backend, train, sink, plan, progress, stopping);
    });
    const SearchReport first = tournament->run();
    Plan rest;
    group.agree([&] { set_work(rest = plan, tournament->work_left()); });
    tournament.reset();
    if (first.stopped || rest.work.empty()) return first;

    const double left =
        static_cast<double>(pairs_left(rest.work)) / static_cast<double>(pairs_left(plan.work));
    SearchReport report = run_pipeline(rest, [&](double share) {
        if (progress) progress(std::lerp(1 - left, 1.0, share));
    });
    for (const auto phase : {&PhaseSeconds::setup, &PhaseSeconds::read_wait, &PhaseSeconds::scan,
                             &PhaseSeconds::merge, &PhaseSeconds::write})
        report.seconds.*phase += first.seconds.*phase;
    report.pairs.total += first.pairs.total;
    report.pairs.reranked += first.pairs.reranked;
    report.longest_launch_seconds = std::max(report.longest_launch_seconds, first.longest_launch_seconds);
    return report;
}

}  // namespace

void combine_reports(const Group& group, SearchReport& report) {
    PhaseSeconds& seconds = report.seconds;
    for (double* value : {&seconds.total, &seconds.setup, &seconds.read_wait, &seconds.scan, &seconds.merge,
                          &seconds.write, &report.longest_launch_seconds}) {
        *value = group.reduce(Reduction::max, *value);
    }
    PairCounts& pairs = report.pairs;
    for (Pairs* value : {&pairs.total, &pairs.pruned}) {
        const std::vector<Pairs> each = group.all_gather_values(*value);
        *value = std::accumulate(each.begin(), each.end(), Pairs{0});
    }
    report.bytes_received = group.all_gather_values(report.bytes_exchanged);
    report.bucket_rows = group.all_gather_joined<int64_t>(report.bucket_rows);
    for (int64_t* value : {&pairs.reranked, &report.bytes_exchanged, &report.bytes_spilled}) {
        *value = group.reduce(Reduction::sum, *value);
    }
    report.filter_name = group.broadcast(report.filter_name);
}

void check_question(const RowSource& train, const RowSource& queries, const Question& question,
                    const RowSelection& selection, Aim aim) {
    check_sides(question.metric, train, queries);
    check_geometry(question, train.columns());
    check_range("--train-rows", selection.train, train);
    check_range("--query-rows", selection.queries, queries);
    if (train.rows() == 0) throw InputError("there are no training rows. Check what --train names.");
    if (question.radius) check_radius(question.metric, *question.radius);
    if (aim != Aim::nearest) {
        if (selection.train_rows(train).empty())
            throw InputError("--train-rows has no rows. Choose a wider range.");
        return;
    }
    check_selected_k(question, selection.train_rows(train), selection.query_rows(queries),
                     selection.train.has_value());
}

Plan plan_search(const Group& group, const Backend& backend, const RowSource& train, const RowSource& queries,
                 const Question& question, const PlanOptions& options) {
    const PhaseTimer timer("setup");
    const Lens seen_train(train, question.metric);
    const Lens seen_queries(queries, question.metric);
    const RowRange train_rows = options.selection.train_rows(train);
    const RowRange query_rows = options.selection.query_rows(queries);
    std::vector<WorkItem> work =
        options.work_left.value_or(std::vector<WorkItem>{{{0, query_rows.size()}, {train_rows}}});
    std::erase_if(work, [](const WorkItem& item) { return item.queries.empty(); });

    PlanRequest request{.shape = {question, seen_train.columns(), seen_train.type(), seen_queries.type()},
                        .train_rows = train_rows.size(),
                        .overrides = options.overrides,
                        .first_train_row = train_rows.begin,
                        .several_items = work.size() > 1};
    request.shape.question.metric = searched_metric(question.metric);
    for (const WorkItem& item : work) {
        request.query_rows += item.queries.size();
        request.scattered |= item.has_lists && (group.size() > 1 || item.rows_left.size() > 1);
    }
    RankResources own{options.budget};
    group.agree([&] {
        check_question(train, queries, question, options.selection);
        if (own.budget.threads < 1) throw InputError("--threads must be at least 1.");
    });
    const Forecast forecast = forecast_together(group, backend, request.shape, {seen_train, train_rows},
                                                {seen_queries, query_rows}, own.budget);
    group.agree([&] {
        own.filter = offer_of(backend, request.shape, Method::filter, forecast.filter);
        own.tree = offer_of(backend, request.shape, Method::tree, forecast.tree);
        for (size_t halvings = 0; halvings < own.scratch_bytes.size(); ++halvings) {
            const int threads = own.reader_threads(halvings);
            own.scratch_bytes.at(halvings) =
                seen_train.scratch_bytes(threads) + seen_queries.scratch_bytes(threads);
        }
    });
    request.ranks = group.all_gather_values(own);
    Plan plan;
    group.agree([&] {
        plan = make_plan(request);
        if (!question.exclude_self || train_rows != query_rows) return;
        std::optional<TournamentPlan> tournament =
            plan_tournament(request, plan, work, options.checkpoint_seconds);
        if (!tournament) return;
        request.several_items = request.scattered = true;
        request.overrides.method = Method::filter;
        plan = make_plan(request);
        plan.tournament = std::move(tournament);
    });
    plan.metric = question.metric;
    plan.query_rows = query_rows.size();
    plan.first_query_row = query_rows.begin;
    set_work(plan, std::move(work));
    return plan;
}

SearchReport run_search(const Group& group, Backend& backend, const RowSource& train,
                        const RowSource& queries, ResultSink* sink, const Plan& plan,
                        const ProgressCallback& progress, const Stopping& stopping) {
    const Stopwatch watch;
    const Lens seen_train(train, plan.metric);
    const Lens seen_queries(queries, plan.metric);
    group.agree([&] {
        const bool writes = group.is_root() || plan.owners_write;
        if (writes && sink == nullptr)
            throw Error(fmt::format("rank {} has no sink for the result. Pass one.", group.rank()));
        const bool needs_store = std::isfinite(stopping.checkpoint_seconds) ||
                                 std::ranges::any_of(plan.work, &WorkItem::has_lists);
        if (writes && needs_store && stopping.store == nullptr)
            throw Error(fmt::format("rank {} has no store for checkpoints. Pass one.", group.rank()));
    });
    const int64_t earlier_bytes = group.received_bytes();
    SearchReport report = run_loops(group, backend, seen_train, seen_queries, sink, plan, progress, stopping);
    report.bytes_exchanged = group.received_bytes() - earlier_bytes;
    report.split = plan.tournament ? Split::train : plan.split;
    report.method = plan.shape.method;
    report.seconds.total = watch.seconds();
    combine_reports(group, report);
    report.pairs.resumed = Pairs{plan.train_rows} * plan.query_rows - pairs_left(plan.work);
    report.pairs.total += report.pairs.resumed;
    return report;
}

SearchReport search(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                    ResultSink* sink, const Question& question, const PlanOptions& options,
                    const ProgressCallback& progress, const Stopping& stopping) {
    const Stopwatch watch;
    const Plan plan = plan_search(group, backend, train, queries, question, options);
    const double planning_seconds = group.reduce(Reduction::max, watch.seconds());
    SearchReport report = run_search(group, backend, train, queries, sink, plan, progress, stopping);
    report.seconds.setup += planning_seconds;
    report.seconds.total += planning_seconds;
    return report;
}

}  // namespace knn
