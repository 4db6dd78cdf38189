#include "index/local_engine.hpp"

#include <fmt/format.h>

#include "core/merge.hpp"

namespace knn {
namespace {

/// Rows are prepared for a question like this one. It affects only the speed of others.
constexpr int64_t usual_k = 10;
/// Fewer are written sooner than threads would start.
constexpr int64_t least_parallel_entries = 1 << 17;

}  // namespace

LocalEngine::LocalEngine(Site site, const IndexOptions& options)
    : metric_(parse_metric(options.metric)),
      box_(options.box),
      copies_(options.copy),
      adding_progress_(options.progress),
      rows_(std::move(site), !options.memory) {}

Question LocalEngine::question(int64_t columns, int64_t k, bool exclude_self) const {
    Question question{metric_, k, exclude_self, box_of(box_, columns)};
    check_box(question, columns);
    return question;
}

Rows LocalEngine::as_metric_reads(Rows rows, Side side) const {
    if (metric_ == Metric::hamming && rows.type == Type::int8) rows.type = Type::uint8;
    const ElementType type = element_type_of(rows.type);
    if (rows.rows > 0) check_element_types(metric_, side == Side::train ? type : ElementType::uint8, type);
    return rows;
}

void LocalEngine::add(const Rows& rows) {
    const bool has_rows = rows.rows > 0 && rows.columns > 0 && rows.columns <= max_columns;
    const Question usual = has_rows ? question(rows.columns, usual_k, false) : Question{};
    const int64_t before = size();
    try {
        direct([&](Pulse& pulse) { rows_.add(as_metric_reads(rows, Side::train), usual, copies_, pulse); },
               static_cast<double>(before + rows.rows), adding_progress_);
    } catch (...) {
        take_back(size() - before);
        throw;
    }
}

void LocalEngine::take_queries(const Rows& queries, Table& table) const {
    table.append(as_metric_reads(queries, Side::query), {});
}

void LocalEngine::check_output(const Output& output, int64_t queries) const {
    if (output.queries != queries ||
        (queries > 0 && (output.distances == nullptr || output.neighbors == nullptr))) {
        throw InputError(fmt::format(
            "the output needs both its arrays, with a list for each of the {} queries. It has {}.", queries,
            output.queries));
    }
    if (!output.device) return;
    if (!uses_cuda() || device_arrays()->device() != output.device) {
        throw InputError(
            fmt::format("the output lies on CUDA device {}, which the index does not use. Put it on the "
                        "host or on the index's device.",
                        *output.device));
    }
    device_arrays()->wait_for(output.stream);
}

void LocalEngine::write(const Output& output, int64_t first_query, int64_t k, std::span<const Neighbor> lists,
                        bool lists_on_device) const {
    double* distances = output.distances + first_query * k;
    int64_t* neighbors = output.neighbors + first_query * k;
    if (!output.device) {
        split_lists(metric_, lists, distances, neighbors,
                    std::ssize(lists) <= least_parallel_entries ? 1 : budget().threads);
    } else if (lists_on_device) {
        device_arrays()->split(metric_, lists, distances, neighbors);
    } else {
        const Buffer uploaded = device_arrays()->allocate(std::ssize(std::as_bytes(lists)));
        device_arrays()->copy(uploaded.get(), lists.data(), std::ssize(std::as_bytes(lists)));
        write(output, first_query, k, {reinterpret_cast<const Neighbor*>(uploaded.get()), lists.size()},
              true);
    }
}

void LocalEngine::search(const Queries& queries, int64_t k, const SearchOptions& options,
                         const std::function<Output()>& output) {
    const bool exclude_self = !queries && !options.include_self;
    check_k({.k = k, .exclude_self = exclude_self}, size());
    Table given("query", device_arrays());
    if (queries) take_queries(*queries, given);
    const Table& source = queries ? given : table();
    if (source.rows() > 0) check_sides(metric_, table(), source);

    const Output out = output();
    check_output(out, source.rows());
    const bool on_device = out.device.has_value();
    const auto deliver = [&](RowRange range, std::span<const Neighbor> lists) {
        write(out, range.begin, k, lists, on_device);
    };
    Statistics statistics;
    if (source.rows() > 0)
        run({source, {0, source.rows()}, question(columns(), k, exclude_self), {}, deliver, on_device},
            options.progress, statistics);
    if (options.statistics != nullptr) *options.statistics = std::move(statistics);
}

void LocalEngine::run(const Errand& errand, const std::function<void(double)>& progress,
                      Statistics& statistics) {
    const auto work = [&](Pulse& pulse) { rows_.run(errand, pulse, statistics); };
    if (Pulse unheard; rows_.is_brief(errand)) return work(unheard);
    direct(work, static_cast<double>(errand.range.size()) * static_cast<double>(size()), progress);
}

void LocalEngine::direct(const std::function<void(Pulse&)>& work, double pairs,
                         const std::function<void(double)>& progress) {
    Pulse pulse;
    std::future<void> done = director_.submit([&] { work(pulse); });
    try {
        while (progress && done.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout)
            progress(std::clamp(pulse.pairs / pairs, 0.0, 1.0));
    } catch (...) {
        pulse.must_end = true;
        done.wait();
        throw;
    }
    done.get();
}

}  // namespace knn
