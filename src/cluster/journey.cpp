#include "cluster/journey.hpp"

#include <algorithm>
#include <numeric>

#include "core/buffer.hpp"
#include "core/merge.hpp"

namespace knn {
namespace {

/// What travels beside a query's row.
struct Passport {
    Neighbor limit = no_neighbor();
    /// For components.
    int64_t number = 0;
    int64_t group = 0;
};

RowRange below(RowRange range, int64_t end) {
    return {std::min(range.begin, end), std::min(range.end, end)};
}

class Journey {
public:
    Journey(const Host& host, const Task& task, const std::function<void(double)>& progress,
            Statistics& statistics)
        : host_(host), group_(host.group), task_(task), k_(task.question.k), statistics_(statistics) {
        struct Brought {
            int64_t rows;
            ElementType type;
        };
        std::optional<ElementType> type;
        for (const Brought& rank :
             group_.all_gather_values(Brought{task.range.size(), task.queries.type()})) {
            counts_.push_back(rank.rows);
            if (rank.rows > 0) type = common_type(type.value_or(rank.type), rank.type);
        }
        type_ = type.value_or(type_);
        if (progress) progress_ = [this, &progress](double) { progress(done_); };
    }

    void run() {
        // A query is held as it came, as sent and as received; its answer as its own, as found for others and
        // as returned.
        const int64_t entries = task_.collector != nullptr ? std::ssize(task_.collector->keys) : k_;
        const int64_t query_bytes = 3 * (row_bytes() + bytes_of<Passport> + entries * bytes_of<Neighbor>);
        const int64_t others = group_.size() - 1;
        const int64_t share_rows = std::max<int64_t>(host_.exchange_bytes / query_bytes / others, 1);
        const int64_t most = std::ranges::max(counts_);
        for (int64_t begin = 0; begin < most; begin += share_rows * others) {
            const RowRange block = below({begin, begin + share_rows * others}, most);
            const RowRange own = below(block, task_.range.end);
            std::vector<Neighbor> lists;
            host_.agree([&] { lists = meet(task_.queries, own, {}, task_.collector); });
            const int64_t skipped_queries = statistics_.skipped_queries;
            for (int64_t first = block.begin; first < block.end; first += share_rows) {
                share_ = below({first, first + share_rows}, most);
                const RowRange mine = below(share_, own.end);
                visit(lists.empty()
                          ? std::span<Neighbor>()
                          : std::span(lists).subspan((mine.begin - own.begin) * k_, mine.size() * k_));
                done_ = static_cast<double>(share_.end) / static_cast<double>(most);
            }
            statistics_.skipped_queries = skipped_queries;
            host_.agree([&] {
                if (!lists.empty()) host_.rows.on_own_thread([&] { task_.deliver(own, lists); });
            });
        }
    }

private:
    [[nodiscard]] int64_t row_bytes() const { return host_.columns * element_bytes(type_); }
    [[nodiscard]] RowRange own_share() const { return below(share_, task_.range.end); }

    /// How many of its queries in the share each other rank has here.
    [[nodiscard]] std::vector<int64_t> visitors() const {
        std::vector<int64_t> counts;
        for (const int64_t count : counts_) counts.push_back(below(share_, count).size());
        counts[group_.rank()] = 0;
        return counts;
    }

    /// How many of this rank's each other rank has there.
    [[nodiscard]] std::vector<int64_t> travellers() const {
        std::vector<int64_t> counts(group_.size(), own_share().size());
        counts[group_.rank()] = 0;
        return counts;
    }

    /// Sends so many items to each rank, and returns those that come. They lie one rank's after another or,
    /// if `is_same_for_all`, once. An item is `width` values.
    template <typename Value>
    std::vector<Value> exchange(const std::vector<Value>& values, std::vector<int64_t> sent,
                                std::vector<int64_t> received, int64_t width,
                                bool is_same_for_all = false) const {
        for (std::vector<int64_t>* counts : {&sent, &received}) {
            for (int64_t& count : *counts) count *= width * bytes_of<Value>;
        }
        std::vector<Extent> from = Group::packed(sent);
        for (Extent& extent : from) extent.offset = is_same_for_all ? 0 : extent.offset;
        const std::vector<Extent> to = Group::packed(received);
        std::vector<Value> arrived;
        host_.agree([&] { arrived.resize((to.back().offset + to.back().bytes) / bytes_of<Value>); });
        group_.all_to_all(reinterpret_cast<const std::byte*>(values.data()), from,
                          reinterpret_cast<std::byte*>(arrived.data()), to);
        return arrived;
    }

    /// Searches this rank's rows. Returns the lists, unless there is a collector. Not collective.
    std::vector<Neighbor> meet(const Table& queries, RowRange range, std::span<const Neighbor> limits,
                               const Collector* collector) {
        if (progress_) progress_(0);
        Task task{queries, range, task_.question, limits};
        task.question.exclude_self = task.question.exclude_self && &queries == &task_.queries;
        std::vector<Neighbor> lists(collector != nullptr ? 0 : range.size() * k_);
        task.deliver = [&](RowRange batch, std::span<const Neighbor> found) {
            std::ranges::transform(
                found, lists.begin() + (batch.begin - range.begin) * k_, [&](Neighbor entry) {
                    return entry == no_neighbor() ? entry : Neighbor{entry.key, host_.row_number(entry.row)};
                });
        };
        std::optional<Collector> renumbering;
        if (collector != nullptr) {
            task.collector = &renumbering.emplace(*collector);
            renumbering->row_number = host_.row_number;
        }
        if (!range.empty()) host_.rows.answer(task, progress_, statistics_);
        return lists;
    }

    /// `lists` are those of the own share so far.
    void visit(std::span<Neighbor> lists) {
        const RowRange own = own_share();
        std::vector<std::byte> rows;
        std::vector<Passport> passports;
        host_.agree([&] {
            rows = task_.queries.read_as(own, type_);
            for (int64_t query = own.begin; query < own.end; ++query) {
                Passport& passport = passports.emplace_back();
                // Other ranks number their rows differently, so a limit lets all ties pass.
                if (!lists.empty()) passport.limit.key = lists[(query - own.begin + 1) * k_ - 1].key;
                if (task_.collector != nullptr && task_.collector->query_number)
                    passport.number = task_.collector->query_number(query);
                if (task_.question.grouping != Grouping::any) passport.group = task_.queries.groups()[query];
            }
        });
        rows = exchange(rows, travellers(), visitors(), row_bytes(), true);
        passports = exchange(passports, travellers(), visitors(), 1, true);

        std::vector<Neighbor> limits;
        std::vector<int32_t> groups;
        Table theirs("received query", nullptr);
        host_.agree([&] {
            for (const Passport& passport : passports) {
                limits.push_back(passport.limit);
                groups.push_back(static_cast<int32_t>(passport.group));
            }
            theirs.append({.data = rows.data(),
                           .rows = std::ssize(passports),
                           .columns = host_.columns,
                           .type = type_of(type_),
                           .groups = groups.data()},
                          {});
        });
        if (task_.collector != nullptr) return collect(theirs, passports);
        std::vector<Neighbor> found;
        host_.agree([&] { found = meet(theirs, {0, theirs.rows()}, limits, nullptr); });
        merge_lists_into(lists, exchange(found, visitors(), travellers(), k_), k_);
    }

    void collect(const Table& theirs, const std::vector<Passport>& passports) {
        const Collector& own = *task_.collector;
        const int64_t radii = std::ssize(own.keys);
        Collector collector = own;
        collector.query_number = {};
        std::vector<int64_t> counts(own.aim == Aim::counts ? theirs.rows() * radii : 0);
        collector.counts = counts;
        std::optional<PairStore> store;
        if (own.aim == Aim::pairs)
            collector.pairs = &store.emplace(theirs.rows(), own.pairs->most_entries(), own.pairs->page());
        // Sets stay where they are found, until all are shared at the end.
        if (own.aim == Aim::components)
            collector.query_number = [&](int64_t query) { return passports[query].number; };
        host_.agree([&] { meet(theirs, {0, theirs.rows()}, {}, &collector); });

        if (store) return send_pairs_home(*store);
        if (own.aim != Aim::counts) return;
        const std::vector<int64_t> returned = exchange(counts, visitors(), travellers(), radii);
        for (int64_t i = 0; i < std::ssize(returned); ++i)
            own.counts[own_share().begin * radii + i % (own_share().size() * radii)] += returned[i];
    }

    void send_pairs_home(PairStore& store) {
        std::vector<Neighbor> found;
        std::vector<int64_t> lengths;
        host_.agree([&] {
            host_.rows.on_own_thread([&] {
                lengths = store.finish(
                    {}, task_.collector->threads, [&](int64_t entries) { found.resize(entries); },
                    [&](int64_t first, std::span<const Neighbor> entries) {
                        std::ranges::copy(entries, found.begin() + first);
                    });
            });
        });
        for (size_t i = 1; i < lengths.size(); ++i) lengths[i - 1] = lengths[i] - lengths[i - 1];
        lengths.pop_back();
        const std::vector<int64_t> returned_lengths = exchange(lengths, visitors(), travellers(), 1);
        const auto totals = [](const std::vector<int64_t>& each, std::vector<int64_t> queries) {
            auto next = each.begin();
            for (int64_t& count : queries) {
                next += count;
                count = std::accumulate(next - count, next, int64_t{0});
            }
            return queries;
        };
        const std::vector<Neighbor> returned =
            exchange(found, totals(lengths, visitors()), totals(returned_lengths, travellers()), 1);
        host_.agree([&] {
            std::span<const Neighbor> rest = returned;
            for (int64_t i = 0; i < std::ssize(returned_lengths); ++i) {
                task_.collector->pairs->add(own_share().begin + i % own_share().size(),
                                            rest.first(returned_lengths[i]));
                rest = rest.subspan(returned_lengths[i]);
            }
        });
    }

    const Host& host_;
    const Group& group_;
    const Task& task_;
    int64_t k_;
    Statistics& statistics_;
    std::function<void(double)> progress_;
    double done_ = 0;
    /// Each rank's number of queries.
    std::vector<int64_t> counts_;
    /// In which they travel.
    ElementType type_ = ElementType::uint8;
    /// Every rank's queries of these numbers are on their way, as far as it has any.
    RowRange share_;
};

}  // namespace

void make_journey(const Host& host, const Task& task, const std::function<void(double)>& progress,
                  Statistics& statistics) {
    Journey(host, task, progress, statistics).run();
}

}  // namespace knn
