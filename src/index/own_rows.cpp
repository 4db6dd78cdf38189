#include "index/own_rows.hpp"

#include "core/parallel.hpp"

namespace knn {
namespace {

/// Rows are prepared for a question like this one. It affects only the speed of others.
constexpr int64_t usual_k = 10;

/// Smaller bundles would spend their time starting and ending scans.
constexpr int64_t least_host_bundle_rows = 1024;
constexpr int64_t least_device_bundle_rows = 16384;

Renumbering to_table(const Arrangement& arranged) {
    if (!arranged.is_picked()) return {};
    return [&lens = arranged.lens()](int64_t row) { return lens.source_row(row); };
}

/// Whether equal queries get equal answers, and are in one component.
bool may_share_answers(const Task& task) {
    if (task.collector == nullptr || task.collector->aim == Aim::pairs) return false;
    return task.collector->aim == Aim::counts ||
           (task.question.metric != Metric::inner_product && task.question.grouping != Grouping::other);
}

void share_answers(const Collector& collector, std::span<const Arrangement::Repeat> repeats) {
    const auto number = [&](int64_t query) {
        return collector.query_number ? collector.query_number(query) : query;
    };
    const int64_t radii = std::ssize(collector.keys);
    for (const auto [query, first] : repeats) {
        if (collector.aim == Aim::components) {
            collector.sets.unite(number(query), number(first));
        } else {
            std::copy_n(&collector.counts[number(first) * radii], radii,
                        &collector.counts[number(query) * radii]);
        }
    }
}

}  // namespace

OwnRows::OwnRows(Site site, const IndexOptions& options)
    : metric_(parse_metric(options.metric)),
      box_(options.box),
      copies_(options.copy),
      skips_(options.skip_invalid),
      adding_progress_(options.progress),
      resident_(std::move(site), !options.memory) {
    clear();
}

void OwnRows::clear() {
    resident_.forget();
    table_.emplace("training row", device_arrays());
    arranged_.emplace(*table_, metric_, RowRange{});
    resident_.start(*arranged_);
}

Question OwnRows::question(int64_t columns) const {
    Question question{.metric = metric_, .box = box_of(box_, columns)};
    check_geometry(question, columns);
    question.metric = searched_metric(metric_);
    return question;
}

Rows OwnRows::as_metric_reads(Rows rows, Side side) const {
    if (metric_ == Metric::hamming && rows.type == Type::int8) rows.type = Type::uint8;
    const ElementType type = element_type_of(rows.type);
    if (rows.rows > 0) check_element_types(metric_, side == Side::train ? type : ElementType::uint8, type);
    return rows;
}

void OwnRows::add(const Rows& rows) {
    const bool has_rows = rows.rows > 0 && rows.columns > 0 && rows.columns <= max_columns;
    Question usual = has_rows ? question(rows.columns) : Question{};
    usual.k = usual_k;
    const int64_t before = table_->rows();
    const auto work = [&](Pulse& pulse) {
        // The back end needs room for the rows as well, and for what it prepares from them.
        table_->append(as_metric_reads(rows, Side::train),
                       {copies_, budget().device_bytes / 3, budget().threads});
        if (rows.rows == 0) return;
        if (!arranged_->bounds().empty()) resident_.forget();
        const int64_t first = arranged_->range().end;
        arranged_->extend(table_->rows(), skips_, budget().threads);
        resident_.grow(first);
        if (copies_ && !rows.read) resident_.prepare(first, usual, pulse);
    };
    try {
        direct(work, adding_progress_);
    } catch (...) {
        take_back(table_->rows() - before);
        throw;
    }
}

void OwnRows::take_back(int64_t rows) {
    if (rows == 0) return;
    resident_.forget();
    table_->take_back(rows);
    arranged_->cut(table_->rows());
}

void OwnRows::take_queries(const Rows& queries, Table& table) const {
    table.append(as_metric_reads(queries, Side::query), {});
}

void OwnRows::answer(const Task& task, const std::function<void(double)>& progress, Statistics& statistics) {
    const auto work = [&](Pulse& pulse) { arrange_and_run(task, pulse, statistics); };
    const bool is_plain =
        task.collector == nullptr && keeps_order(task.question) && arranged_->lens().is_clear();
    if (Pulse unheard; is_plain && resident_.is_brief(task.queries, task.range.size(),
                                                      task.lists_on_device ? 0 : task.question.k))
        return work(unheard);
    direct(work, progress);
}

void OwnRows::direct(const std::function<void(Pulse&)>& work, const std::function<void(double)>& progress) {
    Pulse pulse;
    std::future<void> done = director_.submit([&] { work(pulse); });
    try {
        while (progress && done.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout)
            progress(std::clamp(pulse.pairs / pulse.all_pairs, 0.0, 1.0));
    } catch (...) {
        pulse.must_end = true;
        done.wait();
        throw;
    }
    done.get();
}

void OwnRows::arrange_and_run(const Task& task, Pulse& pulse, Statistics& statistics) {
    const bool is_self_join = &task.queries == &*table_ && task.range.size() == table_->rows();
    std::optional<Arrangement> apart;
    if (!is_self_join || may_share_answers(task)) {
        apart.emplace(task.queries, metric_, RowRange{task.range.begin, task.range.begin});
        apart->extend(task.range.end, skips_, budget().threads);
    }
    statistics.skipped_rows = skipped_rows();
    statistics.skipped_queries += task.range.size() - (apart ? *apart : *arranged_).range().size();
    const std::vector<Arrangement::Repeat> repeats =
        may_share_answers(task) ? apart->drop_repeats() : std::vector<Arrangement::Repeat>();
    Arrangement& queries = is_self_join && repeats.empty() ? *arranged_ : *apart;

    const bool is_bundled = task.question.grouping == Grouping::same && table_->is_in_host_memory() &&
                            task.queries.is_in_host_memory();
    if (is_bundled == arranged_->bounds().empty()) {
        const int64_t least_rows =
            budget().device_bytes > 0 ? least_device_bundle_rows : least_host_bundle_rows;
        const std::vector<int32_t> bounds =
            is_bundled ? arranged_->choose_bundles(least_rows) : std::vector<int32_t>();
        if (bounds != arranged_->bounds()) resident_.forget();
        arranged_->bundle(bounds);
    }
    queries.bundle(arranged_->bounds());

    if (task.collector == nullptr) return find_nearest(task, queries, pulse, statistics);
    collect(task, queries, pulse, statistics);
    share_answers(*task.collector, repeats);
}

void OwnRows::collect(const Task& task, const Arrangement& queries, Pulse& pulse, Statistics& statistics) {
    Collector collector = *task.collector;
    collector.query_number = chained(to_table(queries), collector.query_number);
    collector.row_number = chained(to_table(*arranged_), collector.row_number);
    resident_.run({.queries = queries, .question = task.question, .collector = &collector}, pulse,
                  statistics);
}

void OwnRows::find_nearest(const Task& task, const Arrangement& queries, Pulse& pulse,
                           Statistics& statistics) {
    const int64_t k = task.question.k;
    Errand errand{queries, task.question, task.limits, task.deliver, task.lists_on_device};
    const bool is_whole = !queries.is_picked() && !arranged_->is_picked() && !arranged_->range().empty();
    errand.may_deliver_again = is_whole && task.may_deliver_again && !task.lists_on_device;
    if (is_whole) return resident_.run(errand, pulse, statistics);

    std::vector<Neighbor> limits;
    for (int64_t query = queries.range().begin; query < queries.range().end && !task.limits.empty(); ++query)
        limits.push_back(task.limits[queries.lens().source_row(query) - task.range.begin]);
    errand.limits = limits;

    std::vector<uint8_t> is_answered(task.range.size());
    errand.deliver = [&](RowRange batch, std::span<const Neighbor> lists) {
        parallel_ranges(budget().threads, batch.size(), divide_up(16384, k), [&](RowRange part) {
            std::vector<Neighbor> list(k);
            for (int64_t i = part.begin; i < part.end; ++i) {
                std::ranges::transform(lists.subspan(i * k, k), list.begin(), [&](Neighbor entry) {
                    return entry == no_neighbor()
                               ? entry
                               : Neighbor{entry.key, arranged_->lens().source_row(entry.row)};
                });
                const int64_t query = queries.lens().source_row(batch.begin + i);
                task.deliver({query, query + 1}, list);
                is_answered[query - task.range.begin] = 1;
            }
        });
    };
    resident_.run(errand, pulse, statistics);
    const std::vector<Neighbor> none(k, no_neighbor());
    for (int64_t query = task.range.begin; query < task.range.end; ++query) {
        if (is_answered[query - task.range.begin] == 0) task.deliver({query, query + 1}, none);
    }
}

}  // namespace knn
