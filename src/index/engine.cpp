#include "index/engine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "core/buffer.hpp"
#include "core/merge.hpp"
#include "core/parallel.hpp"
#include "core/reference.hpp"
#include "index/page_warmer.hpp"
#include "index/sharing.hpp"

namespace knn {
namespace {

/// Fewer are written sooner than threads would start.
constexpr int64_t least_parallel_entries = 1 << 17;
constexpr int64_t task_rows = 1 << 16;

void check_k(int64_t k, bool leaves_out, int64_t rows) {
    if (k < 1) throw InputError(fmt::format("k is {}, and must be at least 1.", k));
    if (leaves_out && k >= rows) {
        throw InputError(
            fmt::format("k is {}, but each of the {} rows has only {} others. Lower k, or count the row "
                        "itself with include_self.",
                        k, rows, rows - 1));
    }
    if (k > rows)
        throw InputError(fmt::format("k is {}, but there are only {} training rows. Lower k.", k, rows));
}

}  // namespace

class Engine::Call {
public:
    /// `what` describes the rest of the question.
    Call(Engine& engine, const Asking& asking, const std::function<std::string()>& what)
        : engine_(engine), asking_(asking), given_("query", engine.own_.device_arrays()) {
        const SearchOptions& options = asking.options;
        engine.check_same([&] {
            return fmt::format("{}, group {} and {}", what(),
                               std::array{"any", "same", "other"}.at(static_cast<size_t>(options.group)),
                               asking.queries         ? "queries"
                               : options.include_self ? "a self-join with include_self"
                                                      : "a self-join");
        });
        if (engine.size() == 0) throw InputError("there are no training rows. Add some to the index.");
        question = engine.own_.question(engine.columns());
        question.grouping = options.group;
        engine.agree([&] {
            given_.set_locate(asking.locate);
            if (asking.queries) engine.own_.take_queries(*asking.queries, given_);
            check_groups(engine.own_.table(), "training rows");
            check_groups(given_, "queries");
            if (queries().rows() > 0 && queries().columns() != engine.columns()) {
                throw InputError(
                    fmt::format("the training rows have {} columns and the queries have {}. Both sides need "
                                "the same columns.",
                                engine.columns(), queries().columns()));
            }
        });
    }

    [[nodiscard]] const Table& queries() const { return asking_.queries ? given_ : engine_.own_.table(); }
    [[nodiscard]] bool is_whole_self_join() const { return !asking_.queries; }

    /// Whether a query's own row would be found, and is not wanted.
    [[nodiscard]] bool leaves_out() const {
        return (is_whole_self_join() || asking_.first_row) && !asking_.options.include_self &&
               question.grouping != Grouping::other;
    }

    /// In a self-join.
    [[nodiscard]] int64_t own_row(int64_t query) const {
        return asking_.first_row ? *asking_.first_row + query : engine_.number_of(query);
    }

    [[nodiscard]] Task task() const { return {queries(), {0, queries().rows()}, question}; }

    void run(const Task& task) const {
        Statistics statistics;
        engine_.answer(task, asking_.options, statistics);
        if (asking_.options.statistics != nullptr) *asking_.options.statistics = std::move(statistics);
    }

    void run(const Collector& collector, const Labeller* labeller = nullptr) const {
        if (asking_.options.radius)
            throw InputError(
                "this question has its radius as an argument. Leave out the one among its options.");
        Task with = task();
        with.collector = &collector;
        with.labeller = labeller;
        run(with);
    }

    Question question;

private:
    void check_groups(const Table& table, std::string_view side) const {
        if (question.grouping == Grouping::any || std::ssize(table.groups()) == table.rows()) return;
        throw InputError(
            fmt::format("group is given, but the {} have no groups. Give each of them one.", side));
    }

    Engine& engine_;
    const Asking& asking_;
    Table given_;
};

Engine::Engine(Site site, const IndexOptions& options)
    : own_(std::move(site), options),
      free_bytes_(default_memory_bytes(std::array{detect_resources(this_machine())}, 0)),
      writers_(own_.budget().threads) {}

void Engine::answer(const Task& task, const SearchOptions& options, Statistics& statistics) {
    if (!task.range.empty()) own_.answer(task, options.progress, statistics);
}

void Engine::check_output(const Output& output, int64_t queries) const {
    if (output.queries != queries ||
        (queries > 0 && (output.distances == nullptr || output.neighbors == nullptr))) {
        throw InputError(fmt::format(
            "the output needs both its arrays, with a list for each of the {} queries. It has {}.", queries,
            output.queries));
    }
    if (!output.device) return;
    if (!uses_cuda() || own_.device_arrays()->device() != output.device) {
        throw InputError(
            fmt::format("the output lies on CUDA device {}, which the index does not use. Put it on the host "
                        "or on the index's device.",
                        *output.device));
    }
    own_.device_arrays()->wait_for(output.stream);
}

void Engine::search(const Asking& asking, int64_t k, const std::function<Output()>& output) {
    const std::optional<double> radius = asking.options.radius;
    Call call(*this, asking, [&] { return fmt::format("k={}, radius {}", k, radius.value_or(HUGE_VAL)); });
    check_k(k, call.is_whole_self_join() && !asking.options.include_self, size());
    if (radius) check_radius(own_.metric(), *radius);
    call.question.radius = radius;
    // Where the back end cannot leave out a query's own row, it finds one more, and one is dropped.
    const bool keeps_order = !has_buckets() && own_.keeps_order(call.question);
    call.question.exclude_self = call.leaves_out() && call.is_whole_self_join() && keeps_order;
    call.question.k = k + (call.leaves_out() && !call.question.exclude_self ? 1 : 0);

    Output out;
    agree([&] {
        out = output();
        check_output(out, call.queries().rows());
    });
    if (!out.device || (is_alone() && call.question.k == k && keeps_order)) return find_nearest(call, k, out);

    const int64_t entries = out.queries * k;
    const AlignedArray<double> distances(entries);
    const AlignedArray<int64_t> neighbors(entries);
    find_nearest(call, k, {distances.data(), neighbors.data(), out.queries});
    own_.device_arrays()->copy(out.distances, distances.data(), entries * bytes_of<double>);
    own_.device_arrays()->copy(out.neighbors, neighbors.data(), entries * bytes_of<int64_t>);
}

void Engine::find_nearest(Call& call, int64_t k, const Output& output) {
    const Metric metric = call.question.metric;
    Task task = call.task();
    task.lists_on_device = output.device.has_value();
    const size_t entries = output.device || own_.budget().device_bytes == 0 ? 0 : output.queries * k;
    const int warming_threads = std::max(own_.budget().threads / 4, 1);
    std::array warmers{
        PageWarmer(std::as_writable_bytes(std::span(output.distances, entries)), warming_threads),
        PageWarmer(std::as_writable_bytes(std::span(output.neighbors, entries)), warming_threads)};
    task.may_deliver_again = true;
    task.deliver = [&](RowRange queries, std::span<const Neighbor> lists) {
        for (PageWarmer& warmer : warmers) warmer.leave(queries.end * k * bytes_of<double>);
        double* distances = output.distances + queries.begin * k;
        int64_t* neighbors = output.neighbors + queries.begin * k;
        if (output.device) return own_.device_arrays()->split(metric, lists, distances, neighbors);
        const auto write = [&](RowRange part) {
            const int64_t first = part.begin * k;
            if (call.question.k == k)
                return split_lists(metric, lists.subspan(first, part.size() * k), distances + first,
                                   neighbors + first);
            for (int64_t query = part.begin; query < part.end; ++query) {
                const int64_t own_row = call.own_row(queries.begin + query);
                const Neighbor* entry = &lists[query * (k + 1)];
                for (int64_t place = query * k; place < (query + 1) * k; ++place, ++entry) {
                    if (entry->row == own_row) ++entry;
                    distances[place] = distance_of_key(metric, entry->key);
                    neighbors[place] = stored_row(*entry);
                }
            }
        };
        if (std::ssize(lists) <= least_parallel_entries) return write({0, queries.size()});
        if (own_.budget().device_bytes > 0)
            return writers_.share({0, queries.size()}, std::ssize(lists) / task_rows, write);
        parallel_ranges(own_.budget().threads, queries.size(), divide_up(task_rows, k), write);
    };
    call.run(task);
}

Collector Engine::collector(Aim aim, const std::vector<double>& radii) const {
    if (radii.empty()) throw InputError("there is no radius. Give one or more.");
    Collector collector{aim, {}, own_.budget().threads};
    for (const double radius : radii) {
        check_radius(own_.metric(), radius);
        collector.keys.push_back(key_within(own_.metric(), radius));
    }
    if (!std::ranges::is_sorted(radii))
        throw InputError(
            fmt::format("the radii are {}, and must ascend. Sort them.", fmt::join(radii, ", ")));
    return collector;
}

Ragged Engine::within(const Asking& asking, double radius, Page* page) {
    const Call call(*this, asking, [&] { return fmt::format("all within {}", radius); });
    PairStore store(call.queries().rows(), free_bytes_ / PairStore::bytes_per_entry,
                    page != nullptr ? std::optional(*page) : std::nullopt);
    Collector gathering = collector(Aim::pairs, {radius});
    gathering.pairs = &store;
    call.run(gathering);

    Ragged found;
    const auto make_room = [&](int64_t entries) {
        const auto resize = [&](auto& values) {
            values.reserve(entries);
            prefer_huge_pages(values.data(), entries * sizeof(values[0]));
            values.resize(entries);
        };
        parallel_for(entries <= least_parallel_entries ? 1 : gathering.threads, 2,
                     [&](int64_t task, int /*thread*/) {
                         task == 0 ? resize(found.distances) : resize(found.neighbors);
                     });
    };
    const auto write = [&](int64_t first, std::span<const Neighbor> entries) {
        split_lists(call.question.metric, entries, found.distances.data() + first,
                    found.neighbors.data() + first);
        if (page != nullptr && !entries.empty()) page->after = entries.back();
    };
    const Renumbering own_row =
        call.leaves_out() ? [&](int64_t query) { return call.own_row(query); } : Renumbering();
    agree([&] {
        own_.on_own_thread(
            [&] { found.offsets = store.finish(own_row, gathering.threads, make_room, write); });
    });
    return found;
}

std::vector<int64_t> Engine::count(const Asking& asking, const std::vector<double>& radii) {
    const Call call(*this, asking, [&] { return fmt::format("counts within {}", fmt::join(radii, ", ")); });
    Collector counting = collector(Aim::counts, radii);
    std::vector<int64_t> counts(call.queries().rows() * radii.size());
    counting.counts = counts;
    call.run(counting);
    for (auto query = counts.begin(); query != counts.end() && radii.size() > 1; query += std::ssize(radii))
        std::partial_sum(query, query + std::ssize(radii), query);
    if (call.leaves_out()) agree([&] { subtract_own_rows(call, counting); });
    return counts;
}

void Engine::subtract_own_rows(const Call& call, const Collector& collector) const {
    const Table& queries = call.queries();
    const int64_t radii = std::ssize(collector.keys);
    const int64_t piece_rows = divide_up(task_rows, std::max<int64_t>(queries.columns(), 1));
    for (int64_t begin = 0; begin < queries.rows(); begin += piece_rows) {
        const RowRange piece{begin, std::min(begin + piece_rows, queries.rows())};
        // Under every other metric a row's own key is 0.
        const bool has_keys = own_.metric() == Metric::inner_product;
        const std::vector<std::byte> rows =
            queries.read_as(has_keys ? piece : RowRange{}, ElementType::float64);
        for (int64_t query = piece.begin; query < piece.end; ++query) {
            if (call.own_row(query) < 0 || call.own_row(query) >= size()) continue;
            const std::span point(reinterpret_cast<const double*>(rows.data()) +
                                      (has_keys ? (query - begin) * queries.columns() : 0),
                                  has_keys ? queries.columns() : 0);
            const double key = has_keys ? reference_key(Metric::inner_product, point, point) : 0;
            for (int64_t radius = 0; radius < radii; ++radius) {
                // A query that was skipped has counted nothing.
                int64_t& count = collector.counts[query * radii + radius];
                if (key <= collector.keys[radius] && count > 0) --count;
            }
        }
    }
}

void Engine::connect(const Asking& asking, double radius, std::span<int64_t> parents) {
    const Call call(*this, asking, [&] { return fmt::format("components within {}", radius); });
    Collector uniting = collector(Aim::components, {radius});
    uniting.sets = {parents.data()};
    if (asking.first_row || !is_alone())
        uniting.query_number = [&](int64_t query) { return call.own_row(query); };
    call.run(uniting);
}

void Engine::label(double radius, const SearchOptions& options, const Labeller& labeller) {
    const Asking asking{self_join, options};
    const Call call(*this, asking, [&] { return fmt::format("components within {}", radius); });
    call.run(collector(Aim::components, {radius}), &labeller);
}

std::vector<int64_t> Engine::components(double radius, int64_t min_size, const SearchOptions& options) {
    check_same([&] { return fmt::format("min_size {}", min_size); });
    if (min_size < 1) throw InputError(fmt::format("min_size is {}, and must be at least 1.", min_size));
    if (has_buckets()) {
        std::vector<int64_t> labels;
        agree([&] { labels.resize(own_rows()); });
        label(radius, options, {min_size, [&](RowRange rows, std::span<int64_t> some) {
                                    std::ranges::copy(some, labels.begin() + rows.begin);
                                }});
        return labels;
    }
    std::vector<int64_t> parents;
    agree([&] { parents.resize(size()); });
    std::iota(parents.begin(), parents.end(), 0);
    connect({self_join, options}, radius, parents);
    share_sets(parents);
    label_components(parents, min_size);
    for (int64_t row = 0; row < own_rows() && !is_alone(); ++row) parents[row] = parents[number_of(row)];
    parents.resize(own_rows());
    return parents;
}

void label_components(std::span<int64_t> parents, int64_t min_size) {
    // A parent comes before its children, so one pass finds all roots.
    for (int64_t& parent : parents) parent = parents[parent];
    if (min_size <= 1) return;
    // Meanwhile a root holds minus the size of its set.
    for (int64_t row = 0; row < std::ssize(parents); ++row)
        parents[row] == row ? parents[row] = -1 : --parents[parents[row]];
    for (int64_t row = 0; row < std::ssize(parents); ++row) {
        const int64_t parent = parents[row];
        parents[row] = parent >= 0 ? parents[parent] : -parent >= min_size ? row : -1;
    }
}

SiteOptions site_options(const IndexOptions& options, const Rows& train) {
    SiteOptions site{
        parse_backend(options.backend), {}, options.threads, options.memory, options.device_memory};
    if (!site.backend && train.device) site.backend = BackendKind::cuda;
    if (options.device) {
        site.devices = {*options.device};
    } else if (train.device && site.backend == BackendKind::cuda) {
        site.devices = {*train.device};
    }
    if (options.memory.value_or(1) < 1 || options.device_memory.value_or(1) < 1)
        throw InputError("memory and device_memory are numbers of bytes, and must be positive.");
    return site;
}

}  // namespace knn
