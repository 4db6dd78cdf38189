#include "index/resident_rows.hpp"

#include <algorithm>

#include "core/buffer.hpp"
#include "index/phase_timer.hpp"

namespace knn {
namespace {

/// A device has room for at least so many queries, which lets each of a few have many candidates.
constexpr int64_t least_device_queries = 8192;
/// An errand is brief if it is forecast to take less than this, and moves fewer bytes than that through the
/// host.
constexpr double brief_seconds = 0.02;
constexpr int64_t brief_bytes = 2 * mebibyte;

/// What each query of a collector has room for on the back end, and the most that cross to the host at once.
constexpr int64_t listed_pairs = 16;
constexpr int64_t counted_pairs = 2;
constexpr int64_t least_landing_pairs = 32;
constexpr int64_t most_landing_pairs = 2 << 20;

}  // namespace

void ResidentRows::start(const Arrangement& rows) {
    forget();
    rows_ = &rows;
    has_grown_ = has_run_ = false;
}

void ResidentRows::forget() {
    scanner_.reset();
    setup_.reset();
}

void ResidentRows::grow(int64_t before) {
    scanner_.reset();
    has_grown_ = before > 0;
}

void ResidentRows::prepare(int64_t first, const Question& question, Pulse& pulse) {
    if (first == size()) return;
    // Any one query makes the back end take in the rows.
    const Errand errand{*rows_, question, {}, [](RowRange, std::span<const Neighbor>) {}};
    ready(errand, 1, std::max(size(), least_device_queries));
    Statistics statistics;
    run(errand, {{{first, first + 1}, {setup_->holding.sizes.resident ? 0 : first, size()}}}, pulse,
        statistics);
}

Shape ResidentRows::shape_of(const Errand& errand) const {
    Shape shape{errand.question, rows_->lens().columns(), rows_->lens().type(), errand.queries.lens().type(),
                setup_ ? setup_->method : Method::filter};
    if (errand.collector == nullptr) return shape;
    shape.aim = errand.collector->aim;
    shape.collected_key = errand.collector->limit().key;
    shape.question.k = shape.aim == Aim::pairs ? listed_pairs : counted_pairs;
    return shape;
}

Sizing ResidentRows::sizing(const Shape& shape) const {
    const Table& table = rows_->table();
    Budget budget = site_.budget;
    budget.device_bytes -= table.own_bytes(true);
    const int64_t own_bytes = rows_->own_bytes() + std::ssize(table.groups()) * bytes_of<int32_t> +
                              (counts_copy_ ? table.own_bytes(false) : 0);
    budget.memory_bytes = std::max(budget.memory_bytes - own_bytes, budget.memory_bytes / 16);
    return {site_.backend->footprint(shape), shape, budget, site_.chunk_rows};
}

bool ResidentRows::reads_in_place(const Sizing& sizing) const {
    // From the host's ordinary memory, a ring of pinned chunks is the quicker way to a device.
    return rows_->lens().view() != nullptr && (rows_->is_on_device() || !sizing.has_device());
}

bool ResidentRows::suits(const Shape& shape) const {
    if (!setup_ || setup_->is_provisional || setup_->type != shape.train_type) return false;
    const Sizing sizes = sizing(shape);
    const Holding& holding = setup_->holding;
    return size() <= holding.part.end && holding.in_place == reads_in_place(sizes) &&
           sizes.most_batch_rows(holding) > 0;
}

ResidentRows::Setup ResidentRows::plan(Shape shape, const Errand& errand, int64_t queries) const {
    const int64_t rows = size();
    const SampleRows wanted = forecast_sample(shape.question, shape.columns, rows, queries);
    const SampleRows sampled{std::min(wanted.train, rows),
                             std::min(wanted.queries, errand.queries.range().size())};
    const std::vector<std::byte> of_train = read_sample(rows_->lens(), {0, rows}, sampled.train, 1);
    const std::vector<std::byte> of_queries =
        read_sample(errand.queries.lens(), errand.queries.range(), sampled.queries, 1);
    const RowsView train{of_train.data(), sampled.train, shape.columns, shape.train_type};
    const Forecast forecast = site_.backend->forecast(
        shape, train,
        &errand.queries.table() == &rows_->table()
            ? train.slice({0, std::min(wanted.queries, train.rows)})
            : RowsView{of_queries.data(), sampled.queries, shape.columns, shape.query_type});

    const auto seconds = [&](const std::optional<Cost>& cost) {
        return cost ? cost->seconds(static_cast<double>(rows), static_cast<double>(queries)) : HUGE_VAL;
    };
    shape.method = seconds(forecast.tree) < seconds(forecast.filter) ? Method::tree : Method::filter;
    if (site_.method && (site_.method == Method::tree ? forecast.tree : forecast.filter))
        shape.method = *site_.method;
    const Sizing sizes = sizing(shape);
    // Each bundle is a run of its own, which a back end pads.
    const int64_t padding = std::ssize(rows_->bounds()) * site_.backend->footprint(shape).device_row_multiple;
    const int64_t capacity = rows + padding + (has_grown_ ? rows / 2 : 0);
    const auto holding = [&](bool keeps) {
        return sizes.holding(rows, capacity, reads_in_place(sizes), keeps);
    };
    // Keeping what the CPU has prepared costs fresh memory, which a single pass would not repay.
    const bool is_provisional =
        !sizes.holds_rows() && !has_run_ && queries == errand.queries.range().size() &&
        sizes.most_batch_rows(holding(false)) > 0 && sizes.batch_rows(holding(false), queries) == queries;
    const Setup setup{shape.method,
                      (shape.method == Method::tree ? forecast.tree : forecast.filter).value(),
                      sizes.with_wider_ring(holding(!is_provisional), queries),
                      shape.train_type,
                      is_provisional,
                      shape.collected_key};
    sizes.check(setup.holding);
    return setup;
}

bool ResidentRows::changes_method(const Shape& shape, const Errand& errand, int64_t queries) {
    if (!setup_ || !may_prune(shape.question, shape.columns)) return false;
    // The wider the radius, the better for trees. No radius counts as the narrowest.
    const Method method = setup_->method;
    if (method == Method::tree ? shape.collected_key >= setup_->collected_key
                               : shape.collected_key <= setup_->collected_key)
        return false;
    setup_->collected_key = shape.collected_key;
    return plan(shape, errand, queries).method != method;
}

int64_t ResidentRows::ready(const Errand& errand, int64_t queries, int64_t expected_queries) {
    Shape shape = shape_of(errand);
    const bool is_new = !suits(shape) || changes_method(shape, errand, expected_queries);
    if (is_new) forget();
    Setup setup = is_new ? plan(shape, errand, expected_queries) : *setup_;
    shape.method = setup.method;
    const Sizing sizes = sizing(shape);
    is_joined_ = &errand.queries == rows_ && queries == size() && sizes.joins(setup.holding, queries);
    const int64_t batch_rows = is_joined_ ? queries : sizes.batch_rows(setup.holding, queries);
    const int64_t most_batch_rows = sizes.most_batch_rows(setup.holding);
    setup.holding.sizes.batch_rows = room_rows_ =
        std::clamp(sizes.has_device() ? least_device_queries : 1, batch_rows, most_batch_rows);
    // The room that an earlier errand needed is not in this one's budget.
    const auto release_above = [](std::span<Stage> stages, int64_t bytes) {
        for (Stage& stage : stages) {
            if (stage.bytes > std::max(bytes, brief_bytes)) stage = {};
        }
    };
    release_above(queries_, most_batch_rows * errand.queries.lens().row_bytes());
    release_above({&gathered_, 1}, most_batch_rows * errand.queries.lens().row_bytes());
    release_above(lists_, most_batch_rows * shape.question.k * bytes_of<Neighbor>);
    if (!scanner_) {
        Holding holding = setup.holding;
        holding.part.end = size();
        scanner_.emplace(rows_->lens(), *site_.backend, holding);
    }
    if (is_new) {
        const PhaseTimer timer("setup");
        scanner_->configure(shape);
        setup_ = setup;
    } else {
        site_.backend->ask(shape, setup.holding.sizes.batch_rows);
    }
    return batch_rows;
}

bool ResidentRows::is_brief(const Table& source, int64_t queries, int64_t entries) const {
    if (device_arrays() == nullptr || !setup_ || !setup_->holding.sizes.resident ||
        setup_->seen_rows != size())
        return false;
    const auto count = static_cast<double>(queries);
    const int64_t query_bytes =
        (source.is_on_device() ? 0 : source.row_bytes()) + entries * bytes_of<Neighbor>;
    return count * static_cast<double>(query_bytes) <= brief_bytes &&
           count * setup_->cost.seconds_per_query(static_cast<double>(size())) <= brief_seconds;
}

void ResidentRows::run(const Errand& errand, Pulse& pulse, Statistics& statistics) {
    const std::vector<RowRange> bundles = errand.queries.bundles();
    const std::vector<RowRange> runs = rows_->bundles();
    const int64_t queries = errand.queries.range().size();
    if (queries == 0 || size() == 0) return;
    const int64_t batch_rows =
        ready(errand, std::ranges::max(bundles, {}, &RowRange::size).size(),
              site_.expected_queries.value_or(has_run_ ? std::max(queries, size()) : queries));
    has_run_ = true;

    std::vector<Meeting> meetings;
    for (size_t i = 0; i < bundles.size(); ++i) {
        for (int64_t begin = bundles[i].begin; begin < bundles[i].end && !runs[i].empty();
             begin += batch_rows)
            meetings.push_back({{begin, std::min(begin + batch_rows, bundles[i].end)}, runs[i]});
    }
    run(errand, meetings, pulse, statistics);
    statistics.device = site_.device_title;
    statistics.filter = site_.backend->filter_name();
    statistics.resident = setup_->holding.sizes.resident;
    statistics.by_trees = setup_->method == Method::tree;
}

void ResidentRows::run(const Errand& errand, const std::vector<Meeting>& meetings, Pulse& pulse,
                       Statistics& statistics) {
    double pairs = 0;
    for (const Meeting& meeting : meetings)
        pairs += static_cast<double>(meeting.queries.size()) * static_cast<double>(meeting.rows.size());
    pulse.all_pairs = std::max(pairs, 1.0);
    const int64_t k = shape_of(errand).question.k;

    // While one batch is scanned, the next is staged and the last is delivered.
    Batch next;
    const auto stage = [&](size_t number) {
        next = stage_queries(errand, meetings[number], queries_.at(number % 2));
    };
    Tasks staged;
    Tasks delivered;
    for (size_t number = 0; number < meetings.size(); ++number) {
        const RowRange queries = meetings[number].queries;
        const bool is_last = number + 1 == meetings.size();
        number == 0 ? stage(0) : staged.finish();
        ScanRequest request{next};
        if (!is_last) staged.start(stager_.get(), [&stage, number] { stage(number + 1); });

        if (!errand.limits.empty())
            request.limits =
                errand.limits.subspan(queries.begin - errand.queries.range().begin, queries.size());
        if (errand.question.grouping != Grouping::any) {
            request.query_groups = errand.queries.groups() + queries.begin;
            request.row_groups = rows_->groups();
        }
        int64_t entries = queries.size() * k;
        std::optional<Collector> collector;
        if (errand.collector != nullptr) {
            collector = *errand.collector;
            if (queries.begin > 0)
                collector->query_number =
                    chained([first = queries.begin](int64_t place) { return first + place; },
                            collector->query_number);
            request.collector = &*collector;
            entries = std::clamp(room_rows_ * k, least_landing_pairs, most_landing_pairs);
        }
        std::byte* lists =
            room(lists_.at(collector ? 0 : number % 2), entries * bytes_of<Neighbor>, errand.lists_on_device);
        request.lists = {reinterpret_cast<Neighbor*>(lists), static_cast<size_t>(entries)};

        const auto deliver = [&errand, queries, k, found = request.lists](RowRange some) {
            errand.deliver({queries.begin + some.begin, queries.begin + some.end},
                           found.subspan(some.begin * k, some.size() * k));
        };
        // No scan follows the last to hide its delivery.
        if (is_last && errand.may_deliver_again) {
            request.announce = [&](RowRange some) {
                delivered.finish();
                deliver(some);
            };
        }

        const RowRange rest{scan(errand, request, meetings[number].rows, pulse, statistics), queries.size()};
        if (pulse.must_end) return;
        if (collector) continue;
        delivered.finish();
        if (!rest.empty())
            is_last ? deliver(rest) : delivered.start(deliverer_.get(), [=] { deliver(rest); });
    }
    if (!meetings.empty()) setup_->seen_rows = meetings.back().rows.end;
}

int64_t ResidentRows::scan(const Errand& errand, ScanRequest request, RowRange rows, Pulse& pulse,
                           Statistics& statistics) {
    request.progress = [&pulse](int64_t pairs) {
        pulse.pairs = pulse.pairs + static_cast<double>(pairs);
        return pulse.must_end ? Urge::end_now : Urge::go_on;
    };
    // There is nothing to save, so nothing is worth finishing.
    request.patience_seconds = 0;
    const int64_t first_query = request.batch.first_row;
    request.is_self_join = is_mirror(errand, {{first_query, first_query + request.batch.rows.rows}, rows});
    const bool is_the_run = request.is_self_join && site_.budget.device_bytes > 0 && !is_joined_;
    const PhaseTimer timer("scan", &statistics.scan_seconds);
    const ScanOutcome outcome =
        scanner_->scan_whole(errand.question, std::move(request), rows, errand.queries.lens(), is_the_run);
    statistics.read_wait_seconds += outcome.read_wait_seconds;
    statistics.pruned_pairs += static_cast<double>(outcome.pruned_pairs);
    statistics.reranked_pairs += outcome.reranked_pairs;
    statistics.longest_launch_seconds =
        std::max(statistics.longest_launch_seconds, outcome.longest_launch_seconds);
    return outcome.announced_lists;
}

bool ResidentRows::is_mirror(const Errand& errand, const Meeting& meeting) const {
    return &errand.queries == rows_ && meeting.queries == meeting.rows;
}

Batch ResidentRows::stage_queries(const Errand& errand, const Meeting& meeting, Stage& stage) {
    const RowRange queries = meeting.queries;
    const Lens& source = errand.queries.lens();
    const bool is_on_device = errand.queries.is_on_device();
    RowsView rows{source.view(), queries.size(), source.columns(), source.type()};
    // A device takes the queries of a join from the rows that it holds.
    if (is_joined_ && site_.budget.device_bytes > 0) return {{nullptr, rows.rows, rows.columns, rows.type}};
    if (is_on_device && rows.data != nullptr) return {rows.slice(queries), queries.begin};
    const bool goes_ahead = !is_on_device && device_arrays() != nullptr && is_mirror(errand, meeting);
    std::byte* staged = room(stage, rows.bytes(), is_on_device || goes_ahead);
    if (is_on_device) {
        errand.queries.table().read_on_device(queries, staged);
    } else {
        if (!goes_ahead) gathered_ = {};
        std::byte* read = goes_ahead ? room(gathered_, rows.bytes(), false) : staged;
        rows.bytes() <= brief_bytes ? source.read(queries, read, 1)
                                    : scanner_->read_other(source, queries, read);
        if (goes_ahead) device_arrays()->copy(staged, read, rows.bytes());
    }
    rows.data = staged;
    return {rows, queries.begin};
}

std::byte* ResidentRows::room(Stage& stage, int64_t bytes, bool on_device) {
    if (stage.bytes < bytes || stage.is_on_device != on_device) {
        stage = {};
        stage = {on_device ? device_arrays()->allocate(bytes) : site_.backend->allocate_host(bytes), bytes,
                 on_device};
    }
    return stage.memory.get();
}

}  // namespace knn
