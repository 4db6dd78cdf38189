#pragma once

// How a search is cut into batches, rounds and chunks so that it fits every rank's budgets.

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "cluster/division.hpp"
#include "cluster/tournament/plan.hpp"
#include "core/checkpoint_store.hpp"
#include "index/budget.hpp"
#include "index/holding.hpp"

namespace knn {

/// What is divided among the ranks.
enum class Split { train, queries };

/// The option's word for it.
std::string_view split_name(Split split);
std::string_view method_name(Method method);

/// Each number may be any from 1 up. None affects the result, and the plan chooses whatever is left empty.
struct PlanOverrides {
    std::optional<int64_t> chunk_rows;
    std::optional<int64_t> batch_rows;
    /// The most training rows that a rank scans between two merges.
    std::optional<int64_t> round_rows;
    std::optional<Split> split;
    std::optional<Method> method;
    /// Whether batches begin with a pilot, where the method, the split and the budgets allow one.
    std::optional<bool> pilot;
    /// Every rank has a sink and a store, and gives them the lists of its own queries. Otherwise rank 0 does
    /// all.
    bool owners_write = false;
};

/// One method, as a rank's back end would carry it out.
struct Offer {
    Cost cost;
    Footprint footprint;
};

/// What the plan must know of one rank.
struct RankResources {
    Budget budget;
    std::optional<Offer> filter;
    std::optional<Offer> tree;
    /// Entry i is both sources' RowSource::scratch_bytes() on reader_threads(i) threads.
    std::array<int64_t, 12> scratch_bytes{};

    /// The rank's threads, halved so many times. The last entry of scratch_bytes is always for one thread.
    [[nodiscard]] int reader_threads(size_t halvings) const;
    [[nodiscard]] const std::optional<Offer>& offer(Method method) const {
        return method == Method::tree ? tree : filter;
    }
};

struct PlanRequest {
    /// Its method is ignored.
    Shape shape;
    int64_t train_rows = 0;
    int64_t query_rows = 0;
    PlanOverrides overrides;
    /// One entry a rank.
    std::vector<RankResources> ranks;
    /// Of the training rows that are used.
    int64_t first_train_row = 0;
    /// For a resumed search: the queries are not one stretch, so there are two batches at least.
    bool several_items = false;
    /// As in Plan.
    bool scattered = false;
};

struct RankPlan : Holding {
    /// Of each batch. Under Split::train it is the whole.
    Portion portion;
    /// How often the part is read from its source.
    int64_t passes = 0;
    int threads = 1;
    /// The most that the search uses of each budget.
    int64_t memory_bytes = 0;
    int64_t device_bytes = 0;
};

/// A model's seconds on one rank. They are added up as if nothing overlapped.
struct Estimate {
    double read_seconds = 0;
    double scan_seconds = 0;
    double exchange_seconds = 0;

    [[nodiscard]] double seconds() const { return read_seconds + scan_seconds + exchange_seconds; }
};

/// One way to search that the plan weighed.
struct Alternative {
    Split split = Split::train;
    Method method = Method::filter;
    /// The slowest rank's. Empty if a budget is too small.
    std::optional<Estimate> estimate;
    /// The most of any rank.
    int64_t passes = 0;
};

struct Plan {
    Shape shape;
    int64_t train_rows = 0;
    int64_t query_rows = 0;

    /// Every batch but the last has this many queries, over all ranks.
    int64_t batch_rows = 1;
    int64_t batches = 0;
    /// For each batch.
    Rounds rounds;
    /// One entry a rank.
    std::vector<RankPlan> ranks;
    /// A resumed batch may have several runs on a rank, whatever `rounds` says.
    bool scattered = false;
    Split split = Split::train;
    int64_t first_train_row = 0;
    bool owners_write = false;
    /// The one that was chosen is among them.
    std::vector<Alternative> alternatives;

    /// plan_search() adds the rest. The shape is of rows as a Lens for this metric shows them.
    Metric metric = Metric::euclidean;
    /// Row i of the result belongs to query first_query_row + i.
    int64_t first_query_row = 0;
    std::vector<WorkItem> work;
    /// It goes first, and all the above serves for what it leaves.
    std::optional<TournamentPlan> tournament;

    [[nodiscard]] bool has_rounds() const { return rounds.count() > 1 || scattered; }
};

/// A pure function. It plans each way to search that every rank offers, and takes the quickest that fits.
/// Throws InputError, naming the smallest budget that works, if none does.
Plan make_plan(const PlanRequest& request);

}  // namespace knn
