#include "cluster/spread_engine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "cluster/journey.hpp"
#include "cluster/placement.hpp"

namespace knn {
namespace {

/// What is on its way between ranks takes one part in so many of the memory, and at most that much.
constexpr int64_t exchange_parts = 8;
constexpr int64_t most_exchange_bytes = gibibyte;

}  // namespace

std::unique_ptr<SpreadEngine> SpreadEngine::open(const Group& group, Site site, const IndexOptions& options) {
    const int64_t share =
        group.size() == 1 ? 0 : std::min(site.budget.memory_bytes / exchange_parts, most_exchange_bytes);
    const int64_t exchange_bytes = group.reduce(Reduction::min, share);
    site.budget.memory_bytes -= exchange_bytes;
    std::unique_ptr<SpreadEngine> engine;
    group.agree([&] { engine.reset(new SpreadEngine(group, std::move(site), options, exchange_bytes)); });
    engine->check_same([&] {
        return fmt::format("metric {}, box [{}] and skip_invalid {}", options.metric,
                           fmt::join(options.box, ", "), options.skip_invalid);
    });
    return engine;
}

void SpreadEngine::agree(const std::function<void()>& work) const {
    std::exception_ptr own;
    const auto signed_by_rank = [&](const Error& error) {
        return is_alone() ? error
                          : Error(fmt::format("rank {}: {}", group_.rank(), error.what()), error.code());
    };
    try {
        group_.agree([&] {
            try {
                work();
            } catch (const Error& error) {
                throw signed_by_rank(error);
            } catch (...) {
                own = std::current_exception();
                throw signed_by_rank(current_error());
            }
        });
    } catch (const AgreedError&) {
        if (own) std::rethrow_exception(own);
        throw;
    }
}

void SpreadEngine::check_same(const std::function<std::string()>& describe) const {
    const std::vector<std::string> all = group_.all_gather(describe());
    const auto other = std::ranges::find_if(all, [&](const std::string& one) { return one != all.front(); });
    if (other == all.end()) return;
    throw AgreedError(fmt::format("rank 0 has {}, and rank {} has {}. Every rank must ask the same.",
                                  all.front(), other - all.begin(), *other),
                      ExitCode::bad_input);
}

int64_t SpreadEngine::number_of(int64_t own_row) const {
    const Piece& piece = *(std::ranges::upper_bound(pieces_, own_row, {}, &Piece::local) - 1);
    return own_row - piece.local + piece.global;
}

void SpreadEngine::add(const Rows& rows) {
    const std::vector<std::array<int64_t, 2>> shapes =
        group_.all_gather_values(std::array{rows.rows, rows.columns});
    int64_t columns = size_ > 0 ? columns_ : 0;
    for (int rank = 0; rank < group_.size(); ++rank) {
        const auto [count, width] = shapes[rank];
        if (count > 0 && columns == 0) columns = width;
        if (count <= 0 || width == columns) continue;
        throw AgreedError(
            fmt::format(
                "the rows of rank {} have {} columns, and the index has {}. All need the same columns.", rank,
                width, columns),
            ExitCode::bad_input);
    }
    const int64_t before = own_rows();
    try {
        agree([&] { own().add(rows); });
    } catch (...) {
        own().take_back(own_rows() - before);
        throw;
    }
    columns_ = columns;
    for (int rank = 0; rank < group_.size(); ++rank) {
        if (rank == group_.rank() && rows.rows > 0) pieces_.push_back({before, size_});
        size_ += shapes[rank][0];
    }
}

void SpreadEngine::clear() {
    own().clear();
    pieces_.clear();
    size_ = 0;
}

void SpreadEngine::answer(const Task& task, const SearchOptions& options, Statistics& statistics) {
    if (is_alone()) return agree([&] { Engine::answer(task, options, statistics); });
    const Host host{group_,
                    own(),
                    columns_,
                    exchange_bytes_,
                    [this](int64_t row) { return number_of(row); },
                    [this](const std::function<void()>& work) { agree(work); }};
    make_journey(host, task, options.progress, statistics);
}

void SpreadEngine::share_sets(std::span<int64_t> parents) {
    unite_across(group_, parents);
}

void unite_across(const Group& group, std::span<int64_t> parents) {
    constexpr int64_t piece_rows = 1 << 18;
    const DisjointSets<int64_t> sets{parents.data()};
    // Each row joins the lowest root that any rank has for it, until all have the same.
    for (bool may_differ = group.size() > 1; may_differ;) {
        int64_t differences = 0;
        for (int64_t first = 0; first < std::ssize(parents); first += piece_rows) {
            std::vector<int64_t> own(std::min(piece_rows, std::ssize(parents) - first));
            for (int64_t i = 0; i < std::ssize(own); ++i) own[i] = sets.root(first + i);
            std::vector<int64_t> lowest = own;
            group.reduce(Reduction::min, std::span(lowest));
            for (size_t i = 0; i < own.size(); ++i) {
                differences += lowest[i] != own[i] ? 1 : 0;
                sets.unite(own[i], lowest[i]);
            }
        }
        may_differ = group.reduce(Reduction::sum, differences) > 0;
    }
}

Index spread_index(std::shared_ptr<Transport> transport, const Rows& train, const IndexOptions& options) {
    const auto open = [&] {
        const Group group(std::move(transport));
        SiteOptions wanted;
        group.agree([&] { wanted = site_options(options, train); });
        PlacedRank placed = place_rank(group, wanted);
        return SpreadEngine::open(
            group, {std::move(placed.backend), placed.placement.budget, placed.placement.device}, options);
    };
    return {open, train};
}

}  // namespace knn
