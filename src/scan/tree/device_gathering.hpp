#pragma once

#include "scan/tree/executor.hpp"

namespace knn::tree {

/// The order of the steps that take a batch through one tree for a Collector. Every pointer is the device's.
struct DeviceGathering {
    Executor& device;
    const ScanRequest& request;
    const Watcher& watcher;

    WarpTree tree;
    Measure measure;
    Admission admission;
    const double* points;
    const uint32_t* order;
    Tally* tally;

    // Room that it may spoil.
    std::span<Pair> pairs;
    /// One a query.
    Trail* trails;
    /// One a node.
    uint8_t* flags;
    /// One a row. The second may hold the admission's groups.
    uint32_t* parents;
    uint32_t* roots;

    /// The most queries in a launch, and how far each of so many may go.
    int64_t part_queries;
    std::function<unsigned(int64_t)> steps_for;

    void run() const;

private:
    /// False if the watcher wants no more.
    [[nodiscard]] bool walk(const Gathering& gathering, RowRange part, bool is_last_radius) const;

    /// Calls use(values, first) on the host, for pieces of an array.
    template <typename Value, typename Use>
    void fetch(const Value* values, int64_t count, Use use) const;
};

}  // namespace knn::tree
