#pragma once

#include "core/validate.hpp"
#include "index/resident_rows.hpp"

namespace knn {

/// Receives the components of an index's own rows, as label_components() gives them.
struct Labeller {
    int64_t min_size = 1;
    /// On the calling thread, and equally often in every process. `rows` are own rows, perhaps none.
    std::function<void(RowRange rows, std::span<int64_t> labels)> use;
};

/// Queries that are to meet an index's rows. Both go by the caller's numbers.
struct Task {
    const Table& queries;
    RowRange range;
    Question question;

    /// For the nearest: empty, or as in ScanRequest, with one for each query of the range.
    std::span<const Neighbor> limits;
    /// For the nearest: receives every query's list once, in any order, on any threads at once.
    std::function<void(RowRange queries, std::span<const Neighbor> lists)> deliver;
    /// Lists are then delivered in the device's memory. Only where OwnRows::keeps_order().
    bool lists_on_device = false;
    /// Lists may then come early, and again if they change.
    bool may_deliver_again = false;

    /// For any other aim. Its numberings start from the caller's.
    const Collector* collector = nullptr;
    /// In place of the collector's sets, for an engine that has_buckets().
    const Labeller* labeller = nullptr;
};

/// The training rows of one process.
///
/// All but the briefest work is done by a thread of its own, while the caller's reports progress and listens
/// for a stop. That also keeps OpenMP's team off the caller's thread, where it would hang a forked child.
class OwnRows {
public:
    OwnRows(Site site, const IndexOptions& options);

    [[nodiscard]] Metric metric() const { return metric_; }
    [[nodiscard]] Table& table() { return *table_; }
    [[nodiscard]] const Table& table() const { return *table_; }
    [[nodiscard]] int64_t skipped_rows() const { return table_->rows() - arranged_->range().size(); }
    [[nodiscard]] const Site& site() const { return resident_.site(); }
    [[nodiscard]] const Budget& budget() const { return resident_.budget(); }
    [[nodiscard]] const DeviceArrays* device_arrays() const { return resident_.device_arrays(); }

    /// If it throws, none has been added.
    void add(const Rows& rows);
    /// Takes back the last add(), which added so many.
    void take_back(int64_t rows);
    void clear();
    /// Before another uses the back end.
    void let_go() { resident_.forget(); }

    /// As back ends take it, for rows of so many columns. Throws InputError if the metric or the box does not
    /// suit them.
    [[nodiscard]] Question question(int64_t columns) const;

    /// Appends them to an empty table, without copying. Throws InputError.
    void take_queries(const Rows& queries, Table& table) const;

    /// Whether both sides reach the back end whole and in their order, whatever they hold. Only then can it
    /// leave out a query's own row.
    [[nodiscard]] bool keeps_order(const Question& question) const {
        return !skips_ && question.grouping != Grouping::same;
    }

    /// `progress` may be empty. It adds to the statistics.
    void answer(const Task& task, const std::function<void(double)>& progress, Statistics& statistics);

    /// For work that may start OpenMP's threads.
    void on_own_thread(const std::function<void()>& work) { director_.submit(work).get(); }

private:
    /// Under Hamming's metric a byte is eight bits, whatever its sign. Throws InputError for other types.
    [[nodiscard]] Rows as_metric_reads(Rows rows, Side side) const;

    /// Does `work` on the own thread.
    void direct(const std::function<void(Pulse&)>& work, const std::function<void(double)>& progress);

    void arrange_and_run(const Task& task, Pulse& pulse, Statistics& statistics);
    void find_nearest(const Task& task, const Arrangement& queries, Pulse& pulse, Statistics& statistics);
    void collect(const Task& task, const Arrangement& queries, Pulse& pulse, Statistics& statistics);

    Metric metric_;
    std::vector<double> box_;
    bool copies_;
    bool skips_;
    std::function<void(double)> adding_progress_;
    /// First of these, since a table's copies may lie on its device.
    ResidentRows resident_;
    std::optional<Table> table_;
    std::optional<Arrangement> arranged_;
    /// Last, so that it ends before anything that it uses.
    Worker director_;
};

}  // namespace knn
