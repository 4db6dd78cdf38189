#pragma once

#include "core/validate.hpp"
#include "index/engine.hpp"
#include "index/resident_rows.hpp"

namespace knn {

/// The rows of one process.
///
/// All but the briefest work is done by a thread of its own, while the caller's reports progress and listens
/// for a stop. That also keeps OpenMP's team off the caller's thread, where it would hang a forked child.
class LocalEngine final : public Engine {
public:
    LocalEngine(Site site, const IndexOptions& options);

    [[nodiscard]] int64_t size() const override { return table().rows(); }
    [[nodiscard]] int64_t own_rows() const override { return size(); }
    [[nodiscard]] int64_t columns() const override { return table().columns(); }
    [[nodiscard]] bool uses_cuda() const override { return rows_.device_arrays() != nullptr; }
    void add(const Rows& rows) override;
    void clear() override { rows_.clear(); }
    void search(const Queries& queries, int64_t k, const SearchOptions& options,
                const std::function<Output()>& output) override;

    // The parts of those, from which an engine of many processes is made.

    [[nodiscard]] const Table& table() const { return rows_.table(); }
    [[nodiscard]] const Budget& budget() const { return rows_.budget(); }
    [[nodiscard]] const DeviceArrays* device_arrays() const { return rows_.device_arrays(); }
    void take_back(int64_t rows) { rows_.take_back(rows); }

    /// The index's question, for rows of so many columns. Throws InputError if its box does not suit them.
    [[nodiscard]] Question question(int64_t columns, int64_t k, bool exclude_self) const;

    /// Appends them to an empty table, without copying. Throws InputError.
    void take_queries(const Rows& queries, Table& table) const;

    /// Throws InputError unless the output can take the lists of so many queries. Waits for its stream.
    void check_output(const Output& output, int64_t queries) const;

    /// Writes the lists of the queries from `first_query` on, from where they lie.
    void write(const Output& output, int64_t first_query, int64_t k, std::span<const Neighbor> lists,
               bool lists_on_device) const;

    /// `progress` may be empty. The errand has queries, and the table has rows.
    void run(const Errand& errand, const std::function<void(double)>& progress, Statistics& statistics);

    /// For work that may start OpenMP's threads.
    void on_own_thread(const std::function<void()>& work) { director_.submit(work).get(); }

private:
    /// Under Hamming's metric a byte is eight bits, whatever its sign. Throws InputError for other types.
    [[nodiscard]] Rows as_metric_reads(Rows rows, Side side) const;

    /// Does `work` on the engine's own thread, which counts so many pairs in the pulse.
    void direct(const std::function<void(Pulse&)>& work, double pairs,
                const std::function<void(double)>& progress);

    Metric metric_;
    std::vector<double> box_;
    bool copies_;
    std::function<void(double)> adding_progress_;
    ResidentRows rows_;
    /// Last, so that it ends before anything that it uses.
    Worker director_;
};

}  // namespace knn
