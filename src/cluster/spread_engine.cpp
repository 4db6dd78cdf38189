// An index whose rows stay on the ranks that brought them. Queries travel:
//
//     for each block of a rank's queries
//         search its own rows, which gives each query a limit
//         for each share of the block
//             send the share and its limits to every other rank, and receive theirs
//             search its own rows for those, within their limits
//             send the lists back, and merge those that come

#include "cluster/spread_engine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cluster/placement.hpp"
#include "core/buffer.hpp"
#include "core/merge.hpp"
#include "core/validate.hpp"
#include "index/local_engine.hpp"

namespace knn {
namespace {

/// Queries and lists on their way between ranks take one part in so many of the memory, and at most that
/// much.
constexpr int64_t exchange_parts = 8;
constexpr int64_t most_exchange_bytes = gibibyte;

/// What a rank brings to a collective call.
struct Brought {
    int64_t rows = 0;
    int64_t columns = 0;
    ElementType type = ElementType::uint8;
};

class SpreadEngine final : public Engine {
public:
    SpreadEngine(Group group, Site site, const IndexOptions& options)
        : group_(std::move(group)),
          exchange_bytes_(group_.reduce(
              Reduction::min, std::min(site.budget.memory_bytes / exchange_parts, most_exchange_bytes))) {
        site.budget.memory_bytes -= exchange_bytes_;
        agree([&] { local_.emplace(std::move(site), options); });
        check_same(fmt::format("metric {} and box [{}]", options.metric, fmt::join(options.box, ", ")));
    }

    [[nodiscard]] int64_t size() const override { return size_; }
    [[nodiscard]] int64_t own_rows() const override { return local_->size(); }
    [[nodiscard]] int64_t columns() const override { return size_ > 0 ? columns_ : local_->columns(); }
    [[nodiscard]] bool uses_cuda() const override { return local_->uses_cuda(); }
    void add(const Rows& rows) override;
    void clear() override;
    void search(const Queries& queries, int64_t k, const SearchOptions& options,
                const std::function<Output()>& output) override;

private:
    /// Own rows from `local` on have the numbers from `global` on, up to the next piece.
    struct Piece {
        int64_t local = 0;
        int64_t global = 0;
    };

    /// One call of search().
    struct Call {
        const Table& queries;
        Question question;
        /// Each rank's number of queries.
        std::vector<int64_t> counts;
        /// In which they travel.
        ElementType type = ElementType::uint8;
        std::function<void(double)> progress;
        Statistics statistics;
    };

    /// As Group::agree(), but the rank that failed throws its own exception, and the others learn which it
    /// was.
    void agree(const std::function<void()>& work) const;
    void check_same(const std::string& text) const;
    /// Every rank's, after checking their columns against the index's and each other's.
    [[nodiscard]] std::vector<Brought> gather(Brought own, std::string_view what) const;

    /// Searches this rank's rows, and numbers them as the whole index does. Not collective.
    std::vector<Neighbor> search_own(Call& call, const Table& queries, RowRange range,
                                     std::span<const Neighbor> limits);
    /// Merges into `lists` what the others find. Every rank's queries in `share` take part, as far as it has
    /// any.
    void visit_others(Call& call, RowRange share, std::span<Neighbor> lists);

    Group group_;
    int64_t exchange_bytes_;
    std::optional<LocalEngine> local_;
    std::vector<Piece> pieces_;
    int64_t size_ = 0;
    int64_t columns_ = 0;
};

RowRange below(RowRange range, int64_t end) {
    return {std::min(range.begin, end), std::min(range.end, end)};
}

void SpreadEngine::agree(const std::function<void()>& work) const {
    std::exception_ptr own;
    try {
        group_.agree([&] {
            try {
                work();
            } catch (const Error& error) {
                throw Error(group_.size() == 1 ? error.what()
                                               : fmt::format("rank {}: {}", group_.rank(), error.what()),
                            error.code());
            } catch (...) {
                own = std::current_exception();
                throw Error(fmt::format("rank {}: {}", group_.rank(), current_error().what()));
            }
        });
    } catch (const AgreedError&) {
        if (own) std::rethrow_exception(own);
        throw;
    }
}

void SpreadEngine::check_same(const std::string& text) const {
    const std::vector<std::string> all = group_.all_gather(text);
    const auto other = std::ranges::find_if(all, [&](const std::string& one) { return one != all.front(); });
    if (other == all.end()) return;
    throw InputError(fmt::format("rank 0 has {}, and rank {} has {}. Every rank must ask the same.",
                                 all.front(), other - all.begin(), *other));
}

std::vector<Brought> SpreadEngine::gather(Brought own, std::string_view what) const {
    std::vector<Brought> all = group_.all_gather_values(own);
    int64_t columns = size_ > 0 ? columns_ : 0;
    for (int rank = 0; rank < group_.size(); ++rank) {
        if (all[rank].rows == 0) continue;
        if (columns == 0) columns = all[rank].columns;
        if (all[rank].columns == columns) continue;
        throw InputError(
            fmt::format("the {} of rank {} have {} columns, and the index has {}. All need the same columns.",
                        what, rank, all[rank].columns, columns));
    }
    return all;
}

void SpreadEngine::add(const Rows& rows) {
    const std::vector<Brought> all = gather({rows.rows, rows.columns}, "rows");
    const int64_t before = local_->size();
    try {
        agree([&] { local_->add(rows); });
    } catch (...) {
        local_->take_back(local_->size() - before);
        throw;
    }
    for (int rank = 0; rank < group_.size(); ++rank) {
        if (all[rank].rows == 0) continue;
        if (rank == group_.rank()) pieces_.push_back({before, size_});
        size_ += all[rank].rows;
        columns_ = all[rank].columns;
    }
}

void SpreadEngine::clear() {
    local_->clear();
    pieces_.clear();
    size_ = 0;
}

void SpreadEngine::search(const Queries& queries, int64_t k, const SearchOptions& options,
                          const std::function<Output()>& output) {
    const bool exclude_self = !queries && !options.include_self;
    check_same(fmt::format("k={} and {}", k,
                           queries        ? "queries"
                           : exclude_self ? "a self-join"
                                          : "a self-join with include_self"));
    check_k({.k = k, .exclude_self = exclude_self}, size_);
    Table given("query", local_->device_arrays());
    Call call{queries ? given : local_->table(), local_->question(columns_, k, exclude_self)};
    Output out;
    agree([&] {
        if (queries) local_->take_queries(*queries, given);
        out = output();
        local_->check_output(out, call.queries.rows());
    });
    std::optional<ElementType> type;
    for (const Brought& rank :
         gather({call.queries.rows(), call.queries.columns(), call.queries.type()}, "queries")) {
        call.counts.push_back(rank.rows);
        if (rank.rows > 0) type = common_type(type.value_or(rank.type), rank.type);
    }
    call.type = type.value_or(call.type);

    // A query of a block is held as it came, as sent and as received; its list as its own, as found for
    // others and as returned.
    const int64_t query_bytes = 3 * columns_ * element_bytes(call.type) + (3 * k + 2) * bytes_of<Neighbor>;
    const int64_t others = std::max(group_.size() - 1, 1);
    const int64_t share_rows = std::max<int64_t>(exchange_bytes_ / query_bytes / others, 1);
    const int64_t most = std::ranges::max(call.counts);
    for (int64_t begin = 0; begin < most; begin += share_rows * others) {
        const RowRange block = below({begin, begin + share_rows * others}, most);
        const RowRange own = below(block, call.queries.rows());
        double done = static_cast<double>(begin) / static_cast<double>(most);
        if (options.progress) call.progress = [&](double) { options.progress(done); };

        std::vector<Neighbor> lists;
        agree([&] { lists = search_own(call, call.queries, own, {}); });
        for (int64_t first = block.begin; first < block.end && group_.size() > 1; first += share_rows) {
            const RowRange share = below({first, first + share_rows}, most);
            const RowRange own_share = below(share, own.end);
            visit_others(call, share,
                         std::span(lists).subspan((own_share.begin - own.begin) * k, own_share.size() * k));
            done = static_cast<double>(share.end) / static_cast<double>(most);
        }
        agree([&] {
            if (!own.empty()) local_->on_own_thread([&] { local_->write(out, own.begin, k, lists, false); });
        });
    }
    if (options.statistics != nullptr) *options.statistics = std::move(call.statistics);
}

std::vector<Neighbor> SpreadEngine::search_own(Call& call, const Table& queries, RowRange range,
                                               std::span<const Neighbor> limits) {
    if (call.progress) call.progress(0);
    Question question = call.question;
    question.exclude_self = question.exclude_self && &queries == &local_->table();
    std::vector<Neighbor> lists(range.size() * question.k, no_neighbor());
    const auto renumber = [&](RowRange batch, std::span<const Neighbor> found) {
        std::ranges::transform(
            found, lists.begin() + (batch.begin - range.begin) * question.k, [&](Neighbor entry) {
                if (entry == no_neighbor()) return entry;
                const Piece& piece = *(std::ranges::upper_bound(pieces_, entry.row, {}, &Piece::local) - 1);
                return Neighbor{entry.key, entry.row - piece.local + piece.global};
            });
    };
    if (!range.empty() && local_->size() > 0)
        local_->run({queries, range, question, limits, renumber}, call.progress, call.statistics);
    return lists;
}

void SpreadEngine::visit_others(Call& call, RowRange share, std::span<Neighbor> lists) {
    const int64_t k = call.question.k;
    const int64_t row_bytes = columns_ * element_bytes(call.type);
    const RowRange own = below(share, call.queries.rows());
    // Where what concerns each other rank lies: its queries, or this rank's once more.
    const auto extents = [&](bool of_theirs, int64_t query_bytes) {
        std::vector<int64_t> bytes;
        for (const int64_t count : call.counts)
            bytes.push_back((of_theirs ? below(share, count) : own).size() * query_bytes);
        bytes[group_.rank()] = 0;
        return Group::packed(bytes);
    };
    const auto send_to_all = [&](const void* sent, void* received, int64_t query_bytes) {
        std::vector<Extent> copies = extents(false, query_bytes);
        for (Extent& copy : copies) copy.offset = 0;
        group_.all_to_all(static_cast<const std::byte*>(sent), copies, static_cast<std::byte*>(received),
                          extents(true, query_bytes));
    };
    const Extent last = extents(true, 1).back();
    const int64_t visitors = last.offset + last.bytes;

    std::vector<std::byte> own_rows;
    std::vector<std::byte> their_rows;
    std::vector<Neighbor> own_limits;
    std::vector<Neighbor> their_limits;
    std::vector<Neighbor> returned;
    agree([&] {
        own_rows = call.queries.read_as(own, call.type);
        their_rows.resize(visitors * row_bytes);
        // Other ranks number their rows differently, so a limit lets all ties pass.
        for (int64_t query = 0; query < own.size(); ++query)
            own_limits.push_back({lists[query * k + k - 1].key, no_neighbor().row});
        their_limits.resize(visitors);
        returned.resize(lists.size() * (group_.size() - 1));
    });
    send_to_all(own_rows.data(), their_rows.data(), row_bytes);
    send_to_all(own_limits.data(), their_limits.data(), sizeof(Neighbor));

    std::vector<Neighbor> found;
    agree([&] {
        Table theirs("received query", nullptr);
        theirs.append({their_rows.data(), visitors, columns_, type_of(call.type)}, {});
        found = search_own(call, theirs, {0, visitors}, their_limits);
    });
    const int64_t list_bytes = k * bytes_of<Neighbor>;
    group_.all_to_all(reinterpret_cast<const std::byte*>(found.data()), extents(true, list_bytes),
                      reinterpret_cast<std::byte*>(returned.data()), extents(false, list_bytes));
    merge_lists_into(lists, returned, k);
}

}  // namespace

Index spread_index(std::shared_ptr<Transport> transport, const Rows& train, const IndexOptions& options) {
    const auto open = [&] {
        const Group group(std::move(transport));
        SiteOptions wanted;
        group.agree([&] { wanted = site_options(options, train); });
        PlacedRank placed = place_rank(group, wanted);
        return std::make_unique<SpreadEngine>(
            group, Site{std::move(placed.backend), placed.placement.budget, placed.placement.device},
            options);
    };
    return {open, train};
}

}  // namespace knn
