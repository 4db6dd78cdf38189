#include "cluster/spread_engine.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "cluster/buckets/components.hpp"
#include "cluster/journey.hpp"
#include "cluster/placement.hpp"

namespace knn {
namespace {

/// What is on its way between ranks takes one part in so many of the memory, and at most that much.
constexpr int64_t exchange_parts = 8;
constexpr int64_t most_exchange_bytes = gibibyte;
/// Up to here trees pay, whatever the rows.
constexpr int64_t most_bucketed_columns = 6;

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
    const Stretch& stretch =
        *std::ranges::upper_bound(stretches_, own_row, {}, [](const Stretch& one) { return one.rows.end; });
    return own_row - stretch.rows.begin + stretch.first_number;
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
    forget_buckets();
    try {
        agree([&] { own().add(rows); });
    } catch (...) {
        own().take_back(own_rows() - before);
        throw;
    }
    columns_ = columns;
    for (int rank = 0; rank < group_.size(); ++rank) {
        if (rank == group_.rank() && rows.rows > 0) stretches_.push_back({{before, own_rows()}, size_});
        size_ += shapes[rank][0];
    }
    choose_buckets();
}

void SpreadEngine::forget_buckets() {
    tour_.reset();
    expected_.clear();
    buckets_.reset();
}

void SpreadEngine::choose_buckets() {
    setting_.reset();
    if (!chosen_skips_ || size_ == 0 || !Atlas::serves(own().metric(), columns_)) return;
    const Backend& backend = *own().site().backend;
    constexpr int64_t usual_k = 10;
    const bool is_sphere = own().metric() == Metric::great_circle;
    Shape shape{own().question(columns_), is_sphere ? 3 : columns_,
                is_sphere ? ElementType::float64 : own().table().type()};
    shape.query_type = shape.train_type;
    shape.question.k = usual_k;
    // Those need most memory.
    shape.aim = Aim::components;
    bool suit = false;
    std::string folder;
    agree([&] {
        const RowsView none{nullptr, 0, shape.columns, shape.train_type};
        const bool pay = !is_alone() && columns_ <= most_bucketed_columns && size_ >= least_bucketed_rows;
        suit = forced_bucketing().value_or(pay ? Bucketing::on : Bucketing::off) != Bucketing::off &&
               backend.forecast(shape, none, none).tree;
        std::error_code unusable;
        folder = std::filesystem::temp_directory_path(unusable);
        suit = suit && !unusable;
    });
    if (group_.reduce(Reduction::min, int64_t{suit ? 1 : 0}) == 0) return;
    Budget budget = own().budget();
    budget.memory_bytes += exchange_bytes_ - own().table().own_bytes(false);
    budget.device_bytes -= own().table().own_bytes(true);
    if (const std::optional<BucketSizes> sizes = size_buckets(group_, backend, shape, size_, budget))
        setting_ = {*sizes, *chosen_skips_, folder};
}

void SpreadEngine::expect(const Rows& queries, std::function<std::string(int64_t)> locate) {
    Table& table = expected_.emplace_back("query", nullptr);
    table.set_locate(std::move(locate));
    own().take_queries(queries, table);
}

void SpreadEngine::answer_by_buckets(const Task& task, const Caller& caller) {
    if (!buckets_) {
        buckets_ = std::make_unique<Buckets>(
            group_, [this](const std::function<void()>& work) { agree(work); }, own(), stretches_, columns_,
            *setting_, caller.progress);
    }
    if (task.labeller != nullptr) return label_by_buckets(*buckets_, task, caller);
    if (tour_) return agree([&] { tour_->hand_out(task, task.range, caller.statistics); });

    const BucketSizes& sizes = buckets_->sizes();
    const int64_t page_rows = sizes.page_rows(columns_, answer_entries(task));
    const int64_t pages =
        expected_.empty() ? group_.reduce(Reduction::max, divide_up(task.range.size(), page_rows)) : 1;
    for (int64_t first = 0; first < pages;) {
        const int64_t end = std::min(first + sizes.tour_pages(group_.size()), pages);
        std::vector<QueryPage> toured;
        for (int64_t page = first; page < end; ++page)
            toured.push_back({&task.queries, even_part(task.range, pages, page)});
        for (const Table& table : expected_) toured.push_back({&table, {0, table.rows()}});
        const auto progress = [&](double share) {
            caller.progress((static_cast<double>(first) + share * static_cast<double>(end - first)) /
                            static_cast<double>(pages));
        };
        tour_.emplace(*buckets_, task, toured, Caller{progress, caller.statistics});
        for (; first < end; ++first)
            agree([&] { tour_->hand_out(task, even_part(task.range, pages, first), caller.statistics); });
    }
    expected_.clear();
}

void SpreadEngine::clear() {
    forget_buckets();
    setting_.reset();
    own().clear();
    stretches_.clear();
    size_ = 0;
}

void SpreadEngine::answer(const Task& task, const SearchOptions& options, Statistics& statistics) {
    if (has_buckets()) {
        try {
            answer_by_buckets(task, {options.progress ? options.progress : [](double) {}, statistics});
        } catch (...) {
            tour_.reset();
            expected_.clear();
            throw;
        }
        if (tour_ && tour_->is_over()) tour_.reset();
        statistics.skipped_rows = own_skipped_rows();
        return;
    }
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
        std::unique_ptr<SpreadEngine> engine = SpreadEngine::open(
            group, {std::move(placed.backend), placed.placement.budget, placed.placement.device}, options);
        engine->allow_buckets(options.skip_invalid);
        return engine;
    };
    return {open, train};
}

}  // namespace knn
