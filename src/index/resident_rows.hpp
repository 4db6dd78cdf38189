#pragma once

#include <array>
#include <atomic>

#include "index/arrangement.hpp"
#include "index/scanner.hpp"
#include "index/site.hpp"
#include "index/sizing.hpp"
#include "knn/index.hpp"

namespace knn {

/// As a Task, but queries and rows go by their numbers in their arrangements, which have the same bundles.
struct Errand {
    const Arrangement& queries;
    Question question;
    std::span<const Neighbor> limits;
    /// It is called once at a time, and not for queries whose bundle has no rows.
    std::function<void(RowRange queries, std::span<const Neighbor> lists)> deliver;
    bool lists_on_device = false;
    bool may_deliver_again = false;
    const Collector* collector = nullptr;
};

/// What a scan shows to the thread that waits for it, and hears from it.
struct Pulse {
    std::atomic<double> pairs = 0;
    std::atomic<double> all_pairs = 1;
    std::atomic<bool> must_end = false;
};

/// A back end that keeps as much of some rows prepared as the budgets allow, and takes batches of queries to
/// them.
class ResidentRows {
public:
    /// `counts_copy`: the table's own copy of the rows comes out of the host's budget.
    ResidentRows(Site site, bool counts_copy) : site_(std::move(site)), counts_copy_(counts_copy) {}

    [[nodiscard]] const DeviceArrays* device_arrays() const { return site_.backend->device_arrays(); }
    [[nodiscard]] const Site& site() const { return site_; }
    [[nodiscard]] const Budget& budget() const { return site_.budget; }

    /// The rows must stay until the next call, and change only as the next two are told.
    void start(const Arrangement& rows);
    /// Before any change but growth.
    void forget();
    /// Rows have been appended to so many.
    void grow(int64_t before);

    /// Checks the rows from `first` on, and prepares them now for questions like this one.
    void prepare(int64_t first, const Question& question, Pulse& pulse);

    /// Whether so many plain queries are sure to be over in milliseconds, and to start no thread. Each brings
    /// `entries` to the host.
    [[nodiscard]] bool is_brief(const Table& source, int64_t queries, int64_t entries) const;

    /// It ends early only if the pulse says so. It adds to the statistics.
    void run(const Errand& errand, Pulse& pulse, Statistics& statistics);

private:
    /// What the back end was last configured for.
    struct Setup {
        Method method = Method::filter;
        Cost cost;
        /// Its part has room for rows that are yet to come.
        Holding holding;
        ElementType type = ElementType::float32;
        /// Made for one search that may be the only one, and so without keeping the rows.
        bool is_provisional = false;
        /// The Shape::collected_key for which the method was last weighed.
        std::optional<double> collected_key;
        /// Rows that have been scanned since.
        int64_t seen_rows = 0;
    };

    /// One scan.
    struct Meeting {
        RowRange queries;
        RowRange rows;
    };

    /// Memory that grows to what is asked of it.
    struct Stage {
        Buffer memory;
        int64_t bytes = 0;
        bool is_on_device = false;
    };

    [[nodiscard]] int64_t size() const { return rows_->range().size(); }
    [[nodiscard]] Shape shape_of(const Errand& errand) const;
    [[nodiscard]] Sizing sizing(const Shape& shape) const;
    [[nodiscard]] bool reads_in_place(const Sizing& sizing) const;
    [[nodiscard]] bool suits(const Shape& shape) const;
    /// Chooses the method and the holding that are best for so many queries.
    [[nodiscard]] Setup plan(Shape shape, const Errand& errand, int64_t queries) const;
    /// Whether the errand's radius makes the other method the better one. It weighs them only if it might.
    bool changes_method(const Shape& shape, const Errand& errand, int64_t queries);
    /// Readies the back end for the errand, whose largest bundle has `queries`. Returns the size of its
    /// batches.
    int64_t ready(const Errand& errand, int64_t queries, int64_t expected_queries);
    void run(const Errand& errand, const std::vector<Meeting>& meetings, Pulse& pulse,
             Statistics& statistics);
    /// Returns ScanOutcome::announced_lists.
    int64_t scan(const Errand& errand, ScanRequest request, RowRange rows, Pulse& pulse,
                 Statistics& statistics);
    /// Whether the queries are the very rows that they meet, which then cross to a device only once.
    [[nodiscard]] bool is_mirror(const Errand& errand, const Meeting& meeting) const;
    Batch stage_queries(const Errand& errand, const Meeting& meeting, Stage& stage);
    std::byte* room(Stage& stage, int64_t bytes, bool on_device);

    Site site_;
    bool counts_copy_;
    const Arrangement* rows_ = nullptr;
    std::optional<Setup> setup_;
    /// For the rows that there are now.
    std::optional<Scanner> scanner_;
    /// The queries that the back end has room for.
    int64_t room_rows_ = 0;
    bool has_grown_ = false;
    bool has_run_ = false;
    /// The errand is a self-join that the back end takes whole.
    bool is_joined_ = false;
    /// Batches take these in turn.
    std::array<Stage, 2> queries_;
    std::array<Stage, 2> lists_;
    /// Where a mirror's rows are gathered, on their way to the device's stage.
    Stage gathered_;
    /// They start with the first errand of several batches.
    LazyWorker stager_;
    LazyWorker deliverer_;
};

}  // namespace knn
