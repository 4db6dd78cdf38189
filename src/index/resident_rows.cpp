#include "index/resident_rows.hpp"

#include <algorithm>
#include <future>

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

int64_t host_bytes(const Errand& errand) {
    return errand.range.size() * ((errand.queries.is_on_device() ? 0 : errand.queries.row_bytes()) +
                                  (errand.lists_on_device ? 0 : errand.question.k * bytes_of<Neighbor>));
}

}  // namespace

ResidentRows::ResidentRows(Site site, bool counts_copy) : site_(std::move(site)), counts_copy_(counts_copy) {
    clear();
}

void ResidentRows::clear() {
    scanner_.reset();
    setup_.reset();
    table_.emplace("training row", device_arrays());
    has_grown_ = has_run_ = false;
}

void ResidentRows::add(const Rows& rows, const Question& question, bool copies, Pulse& pulse) {
    const int64_t before = table_->rows();
    // The back end needs room for the rows as well, and for what it prepares from them.
    table_->append(rows, {copies, site_.budget.device_bytes / 3, site_.budget.threads});
    if (rows.rows == 0) return;
    scanner_.reset();
    has_grown_ = before > 0;
    if (!copies || rows.read) return;
    // Any one query makes the back end take in the rows.
    const Errand errand{
        *table_, {before, before + 1}, question, {}, [](RowRange, std::span<const Neighbor>) {}};
    const int64_t batch_rows = ready(errand, std::max(table_->rows(), least_device_queries));
    Statistics statistics;
    run(errand, {setup_->holding.sizes.resident ? 0 : before, table_->rows()}, batch_rows, pulse, statistics);
}

void ResidentRows::take_back(int64_t rows) {
    if (rows == 0) return;
    scanner_.reset();
    setup_.reset();
    table_->take_back(rows);
}

Shape ResidentRows::shape_of(const Errand& errand) const {
    return {errand.question, table_->columns(), table_->type(), errand.queries.type(),
            setup_ ? setup_->method : Method::filter};
}

Sizing ResidentRows::sizing(const Shape& shape) const {
    Budget budget = site_.budget;
    budget.device_bytes -= table_->own_bytes(true);
    if (counts_copy_)
        budget.memory_bytes =
            std::max(budget.memory_bytes - table_->own_bytes(false), budget.memory_bytes / 16);
    return {site_.backend->footprint(shape), shape, budget};
}

bool ResidentRows::reads_in_place(const Sizing& sizing) const {
    // From the host's ordinary memory, a ring of pinned chunks is the quicker way to a device.
    return table_->view() != nullptr && (table_->is_on_device() || !sizing.has_device());
}

bool ResidentRows::suits(const Shape& shape) const {
    if (!setup_ || setup_->is_provisional || setup_->type != table_->type()) return false;
    const Sizing sizes = sizing(shape);
    const Holding& holding = setup_->holding;
    return table_->rows() <= holding.part.end && holding.in_place == reads_in_place(sizes) &&
           sizes.most_batch_rows(holding) > 0;
}

ResidentRows::Setup ResidentRows::plan(Shape shape, const Errand& errand, int64_t queries) const {
    const int64_t rows = table_->rows();
    const SampleRows wanted = forecast_sample(shape.question, shape.columns);
    const SampleRows sampled{std::min(wanted.train, rows), std::min(wanted.queries, errand.range.size())};
    const std::vector<std::byte> of_train = read_sample(*table_, {0, rows}, sampled.train, 1);
    const std::vector<std::byte> of_queries = read_sample(errand.queries, errand.range, sampled.queries, 1);
    const RowsView train{of_train.data(), sampled.train, shape.columns, shape.train_type};
    const Forecast forecast = site_.backend->forecast(
        shape, train,
        &errand.queries == &*table_
            ? train.slice({0, std::min(wanted.queries, train.rows)})
            : RowsView{of_queries.data(), sampled.queries, shape.columns, shape.query_type});

    const auto seconds = [&](const std::optional<Cost>& cost) {
        return cost ? cost->seconds(static_cast<double>(rows), static_cast<double>(queries)) : HUGE_VAL;
    };
    shape.method = seconds(forecast.tree) < seconds(forecast.filter) ? Method::tree : Method::filter;
    const Sizing sizes = sizing(shape);
    const int64_t capacity = has_grown_ ? rows + rows / 2 : rows;
    const auto holding = [&](bool keeps) {
        return sizes.holding(rows, capacity, reads_in_place(sizes), keeps);
    };
    // Keeping what the CPU has prepared costs fresh memory, which a single pass would not repay.
    const bool is_provisional = !sizes.holds_rows() && !has_run_ && queries == errand.range.size() &&
                                sizes.most_batch_rows(holding(false)) > 0 &&
                                sizes.batch_rows(holding(false), queries) == queries;
    const Setup setup{shape.method, (shape.method == Method::tree ? forecast.tree : forecast.filter).value(),
                      holding(!is_provisional), table_->type(), is_provisional};
    sizes.check(setup.holding);
    return setup;
}

int64_t ResidentRows::ready(const Errand& errand, int64_t expected_queries) {
    Shape shape = shape_of(errand);
    const bool is_new = !suits(shape);
    if (is_new) {
        scanner_.reset();
        setup_.reset();
    }
    Setup setup = is_new ? plan(shape, errand, expected_queries) : *setup_;
    shape.method = setup.method;
    const Sizing sizes = sizing(shape);
    const int64_t batch_rows = sizes.batch_rows(setup.holding, errand.range.size());
    const int64_t most_batch_rows = sizes.most_batch_rows(setup.holding);
    setup.holding.sizes.batch_rows =
        std::clamp(sizes.has_device() ? least_device_queries : 1, batch_rows, most_batch_rows);
    // The room that an earlier errand needed is not in this one's budget.
    const auto release_above = [](std::array<Stage, 2>& stages, int64_t bytes) {
        for (Stage& stage : stages) {
            if (stage.bytes > std::max(bytes, brief_bytes)) stage = {};
        }
    };
    release_above(queries_, most_batch_rows * errand.queries.row_bytes());
    release_above(lists_, most_batch_rows * errand.question.k * bytes_of<Neighbor>);
    if (!scanner_) {
        Holding holding = setup.holding;
        holding.part.end = table_->rows();
        scanner_.emplace(*table_, *site_.backend, holding);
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

bool ResidentRows::is_brief(const Errand& errand) const {
    return device_arrays() != nullptr && setup_ && setup_->holding.sizes.resident &&
           setup_->seen_rows == table_->rows() && host_bytes(errand) <= brief_bytes &&
           setup_->cost.seconds_per_query(static_cast<double>(table_->rows())) *
                   static_cast<double>(errand.range.size()) <=
               brief_seconds;
}

void ResidentRows::run(const Errand& errand, Pulse& pulse, Statistics& statistics) {
    const int64_t queries = errand.range.size();
    const int64_t batch_rows = ready(errand, has_run_ ? std::max(queries, table_->rows()) : queries);
    has_run_ = true;
    run(errand, {0, table_->rows()}, batch_rows, pulse, statistics);
    statistics.device = site_.device_title;
    statistics.filter = site_.backend->filter_name();
    statistics.resident = setup_->holding.sizes.resident;
}

void ResidentRows::run(const Errand& errand, RowRange rows, int64_t batch_rows, Pulse& pulse,
                       Statistics& statistics) {
    const int64_t batches = divide_up(errand.range.size(), batch_rows);
    const auto queries_of = [&](int64_t batch) {
        const int64_t begin = errand.range.begin + batch * batch_rows;
        return RowRange{begin, std::min(begin + batch_rows, errand.range.end)};
    };
    const auto stage = [&](int64_t batch) {
        return stage_queries(errand, queries_of(batch), queries_.at(batch % 2));
    };

    // While one batch is scanned, the next is staged and the last is delivered.
    std::future<Batch> staged;
    std::future<void> delivered;
    for (int64_t batch = 0; batch < batches; ++batch) {
        const RowRange queries = queries_of(batch);
        const bool is_last = batch + 1 == batches;
        ScanRequest request{batch == 0 ? stage(0) : staged.get()};
        if (!is_last) staged = std::async(std::launch::async, stage, batch + 1);
        if (!errand.limits.empty())
            request.limits = errand.limits.subspan(queries.begin - errand.range.begin, queries.size());
        const int64_t entries = queries.size() * errand.question.k;
        std::byte* lists = room(lists_.at(batch % 2), entries * bytes_of<Neighbor>, errand.lists_on_device);
        request.lists = {reinterpret_cast<Neighbor*>(lists), static_cast<size_t>(entries)};

        scan(errand, request, rows, pulse, statistics);
        if (pulse.must_end) return;
        if (delivered.valid()) delivered.get();
        delivered = std::async(is_last ? std::launch::deferred : std::launch::async, errand.deliver, queries,
                               request.lists);
    }
    delivered.get();
    setup_->seen_rows = rows.end;
}

void ResidentRows::scan(const Errand& errand, ScanRequest request, RowRange rows, Pulse& pulse,
                        Statistics& statistics) {
    const double pairs_before = pulse.pairs;
    request.progress = [&pulse](int64_t pairs) {
        pulse.pairs = pulse.pairs + static_cast<double>(pairs);
        return pulse.must_end ? Urge::end_now : Urge::go_on;
    };
    // There is nothing to save, so nothing is worth finishing.
    request.patience_seconds = 0;
    const PhaseTimer timer("scan", &statistics.scan_seconds);
    // A back end ends short only a few times, to cut the rows more finely.
    for (RowRange finished; finished != rows && !pulse.must_end;) {
        pulse.pairs = pairs_before;
        const ScanOutcome outcome = scanner_->scan(errand.question.metric, request, rows, errand.queries);
        finished = outcome.finished;
        statistics.read_wait_seconds += outcome.read_wait_seconds;
        statistics.reranked_pairs += outcome.reranked_pairs;
        statistics.longest_launch_seconds =
            std::max(statistics.longest_launch_seconds, outcome.longest_launch_seconds);
    }
}

Batch ResidentRows::stage_queries(const Errand& errand, RowRange queries, Stage& stage) {
    const Table& source = errand.queries;
    RowsView rows{source.view(), queries.size(), source.columns(), source.type()};
    if (source.is_on_device() && rows.data != nullptr) return {rows.slice(queries), queries.begin};
    std::byte* staged = room(stage, rows.bytes(), source.is_on_device());
    if (source.is_on_device()) {
        source.read_on_device(queries, staged);
    } else {
        source.read(queries, staged, rows.bytes() <= brief_bytes ? 1 : site_.budget.threads);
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
