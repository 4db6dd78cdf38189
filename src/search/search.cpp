#include "search/search.hpp"

#include <fmt/format.h>

#include "core/validate.hpp"
#include "search/phase_timer.hpp"
#include "search/pipeline.hpp"

namespace knn {

void check_question(const RowSource& train, const RowSource& queries, Question question) {
    if (train.columns() != queries.columns()) {
        throw InputError(fmt::format(
            "the training rows have {} columns and the queries have {}. Both sides need the same columns.",
            train.columns(), queries.columns()));
    }
    if (train.columns() < 1 || train.columns() > max_columns) {
        throw InputError(fmt::format("the rows have {} columns, and a search takes from 1 to {}.",
                                     train.columns(), max_columns));
    }
    check_element_types(question.metric, train.type(), queries.type());
    if (question.k < 1) throw InputError(fmt::format("k is {}, and must be at least 1.", question.k));
    if (train.rows() == 0) throw InputError("there are no training rows. Check what --train names.");
    if (question.exclude_self && question.k >= train.rows()) {
        throw InputError(
            fmt::format("k is {}, but each of the {} rows has only {} others. Lower -k, or count the row "
                        "itself with --include-self.",
                        question.k, train.rows(), train.rows() - 1));
    }
    if (question.k > train.rows()) {
        throw InputError(
            fmt::format("k is {}, but there are only {} training rows. Lower -k.", question.k, train.rows()));
    }
}

namespace {

/// Turns each rank's own numbers into the group's.
void combine(const Group& group, SearchReport& report) {
    PhaseSeconds& seconds = report.seconds;
    for (double* value : {&seconds.total, &seconds.setup, &seconds.read_wait, &seconds.scan, &seconds.merge,
                          &seconds.write, &report.longest_launch_seconds}) {
        *value = group.reduce(Reduction::max, *value);
    }
    PairCounts& pairs = report.pairs;
    for (int64_t* value : {&pairs.total, &pairs.resumed, &pairs.pruned, &pairs.reranked}) {
        *value = group.reduce(Reduction::sum, *value);
    }
    report.filter_name = group.broadcast(report.filter_name);
}

}  // namespace

Plan plan_search(const Group& group, const Backend& backend, const RowSource& train, const RowSource& queries,
                 Question question, const SearchOptions& options) {
    const PhaseTimer timer("setup");
    PlanRequest request{{question, train.columns(), train.type(), queries.type()},
                        train.rows(),
                        queries.rows(),
                        options.overrides};
    RankResources own{options.budget};
    group.agree([&] {
        check_question(train, queries, question);
        if (own.budget.threads < 1) throw InputError("--threads must be at least 1.");
        own.footprint = backend.footprint(request.shape);
        for (size_t halvings = 0; halvings < own.scratch_bytes.size(); ++halvings) {
            const int threads = own.reader_threads(halvings);
            own.scratch_bytes.at(halvings) = train.scratch_bytes(threads) + queries.scratch_bytes(threads);
        }
    });
    request.ranks = group.all_gather_values(own);
    Plan plan;
    group.agree([&] { plan = make_plan(request); });
    return plan;
}

SearchReport run_search(const Group& group, Backend& backend, const RowSource& train,
                        const RowSource& queries, ResultSink* sink, const Plan& plan,
                        const ProgressCallback& progress) {
    const Stopwatch watch;
    std::unique_ptr<Pipeline> pipeline;
    group.agree([&] {
        if (group.is_root() && sink == nullptr) throw Error("rank 0 has no sink for the result. Pass one.");
        pipeline = std::make_unique<Pipeline>(group, backend, train, queries, sink, plan, progress);
    });
    SearchReport report = pipeline->run({{{0, plan.query_rows}}});
    pipeline.reset();
    report.seconds.total = watch.seconds();
    combine(group, report);
    return report;
}

SearchReport search(const Group& group, Backend& backend, const RowSource& train, const RowSource& queries,
                    ResultSink* sink, Question question, const SearchOptions& options,
                    const ProgressCallback& progress) {
    const Stopwatch watch;
    const Plan plan = plan_search(group, backend, train, queries, question, options);
    const double planning_seconds = group.reduce(Reduction::max, watch.seconds());
    SearchReport report = run_search(group, backend, train, queries, sink, plan, progress);
    report.seconds.setup += planning_seconds;
    report.seconds.total += planning_seconds;
    return report;
}

}  // namespace knn
