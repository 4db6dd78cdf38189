#pragma once

#include <array>
#include <atomic>

#include "index/scanner.hpp"
#include "index/site.hpp"
#include "index/sizing.hpp"
#include "index/table.hpp"
#include "knn/index.hpp"

namespace knn {

/// Queries that are to meet an index's rows.
struct Errand {
    const Table& queries;
    RowRange range;
    Question question;
    /// Empty, or as in ScanRequest: one for each query of the range.
    std::span<const Neighbor> limits;
    /// Receives the lists of each batch, in order, on any thread. They lie in the device's memory if that is
    /// asked.
    std::function<void(RowRange queries, std::span<const Neighbor> lists)> deliver;
    bool lists_on_device = false;
};

/// What a scan shows to the thread that waits for it, and hears from it.
struct Pulse {
    std::atomic<double> pairs = 0;
    std::atomic<bool> must_end = false;
};

/// A table, and a back end that keeps as much of it prepared as the budgets allow.
class ResidentRows {
public:
    /// `counts_copy`: the table's own memory comes out of the host's budget.
    ResidentRows(Site site, bool counts_copy);

    [[nodiscard]] const Table& table() const { return *table_; }
    [[nodiscard]] const DeviceArrays* device_arrays() const { return site_.backend->device_arrays(); }
    [[nodiscard]] const Budget& budget() const { return site_.budget; }

    /// Appends rows. With `copies` they are also checked and prepared now, for questions like this one. If it
    /// throws, take_back() must follow.
    void add(const Rows& rows, const Question& question, bool copies, Pulse& pulse);
    /// Takes back the last add(), which added `rows`.
    void take_back(int64_t rows);
    void clear();

    /// Whether the errand is sure to be over in milliseconds, and to start no thread.
    [[nodiscard]] bool is_brief(const Errand& errand) const;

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
        /// Rows that have been scanned since.
        int64_t seen_rows = 0;
    };

    /// Memory that grows to what is asked of it.
    struct Stage {
        Buffer memory;
        int64_t bytes = 0;
        bool is_on_device = false;
    };

    [[nodiscard]] Shape shape_of(const Errand& errand) const;
    [[nodiscard]] Sizing sizing(const Shape& shape) const;
    [[nodiscard]] bool reads_in_place(const Sizing& sizing) const;
    [[nodiscard]] bool suits(const Shape& shape) const;
    /// Chooses the method and the holding that are best for so many queries.
    [[nodiscard]] Setup plan(Shape shape, const Errand& errand, int64_t queries) const;
    /// Readies the back end for the errand, and returns the size of its batches.
    int64_t ready(const Errand& errand, int64_t expected_queries);
    void run(const Errand& errand, RowRange rows, int64_t batch_rows, Pulse& pulse, Statistics& statistics);
    void scan(const Errand& errand, ScanRequest request, RowRange rows, Pulse& pulse, Statistics& statistics);
    Batch stage_queries(const Errand& errand, RowRange queries, Stage& stage);
    std::byte* room(Stage& stage, int64_t bytes, bool on_device);

    Site site_;
    bool counts_copy_;
    std::optional<Table> table_;
    std::optional<Setup> setup_;
    /// For the rows that the table has now.
    std::optional<Scanner> scanner_;
    bool has_grown_ = false;
    bool has_run_ = false;
    /// Batches take these in turn.
    std::array<Stage, 2> queries_;
    std::array<Stage, 2> lists_;
};

}  // namespace knn
