#include "scan/tree/device_gathering.hpp"

#include <algorithm>

#include "core/buffer.hpp"

namespace knn::tree {

template <typename Value, typename Use>
void DeviceGathering::fetch(const Value* values, int64_t count, Use use) const {
    const std::span landing(reinterpret_cast<Value*>(request.lists.data()),
                            request.lists.size_bytes() / sizeof(Value));
    for (int64_t first = 0; first < count; first += std::ssize(landing)) {
        const std::span<Value> piece = landing.first(std::min(std::ssize(landing), count - first));
        device.copy(piece.data(), values + first, std::ssize(piece) * bytes_of<Value>);
        device.wait();
        use(piece, first);
    }
}

void DeviceGathering::run() const {
    const Collector& collector = *request.collector;
    const int64_t queries = request.batch.rows.rows;
    for (size_t radius = 0; radius < collector.keys.size(); ++radius) {
        const Gathering gathering{collector.aim, measure,      collector.keys[radius], admission,   {parents},
                                  flags,         pairs.data(), &tally->taken,          pairs.size()};
        if (collector.aim == Aim::components) {
            device.run(MarkTight<WarpTree>{tree, gathering}, {0, tree.nodes});
            device.run(StartSets<WarpTree>{tree, gathering}, {0, tree.rows});
        }
        for (int64_t first = 0; first < queries; first += part_queries) {
            if (!walk(gathering, {first, std::min(first + part_queries, queries)},
                      radius + 1 == collector.keys.size()))
                return;
        }
        if (collector.aim == Aim::pairs) return;
        fetch(trails, queries, [&](std::span<const Trail> piece, int64_t first) {
            collector.take_trails(piece, first, radius, tree.first_row);
        });
    }
    if (collector.aim != Aim::components) return;
    device.run(ReportRoots<WarpTree>{tree, {parents}, roots}, {0, tree.rows});
    fetch(roots, tree.rows, [&](std::span<const uint32_t> piece, int64_t first) {
        collector.take_roots(piece, first, tree.first_row);
    });
}

bool DeviceGathering::walk(const Gathering& gathering, RowRange part, bool is_last_radius) const {
    bool is_start = true;
    for (int64_t left = part.size(); left > 0; is_start = false) {
        Tally counted;
        device.copy(tally, &counted, sizeof counted);
        device.run(gather_step(tree, gathering, points, order, trails, is_start, steps_for(left),
                               &tally->efforts[0]),
                   part);
        device.copy(&counted, tally, sizeof counted);
        device.wait();
        fetch(pairs.data(), static_cast<int64_t>(std::min(counted.taken, gathering.room)),
              [&](std::span<const Pair> piece, int64_t) {
                  request.collector->take_many(piece, tree.first_row);
              });
        const auto unfinished = static_cast<int64_t>(counted.efforts[0].unfinished);
        if (!watcher(is_last_radius ? left - unfinished : 0, static_cast<int64_t>(counted.efforts[0].pairs)))
            return false;
        left = unfinished;
    }
    return true;
}

}  // namespace knn::tree
