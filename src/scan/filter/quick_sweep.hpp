#pragma once

#include <optional>

#include "scan/filter/device.hpp"

namespace knn::device {

/// The scan of a small batch, where waiting for the device after each stage would take longer than the
/// stages. Few queries can each have many candidates, so a few fixed stages are enough, and the host waits
/// once.
class QuickSweep {
public:
    /// For `rows` prepared slots.
    QuickSweep(Device& device, const Shape& shape, const ScanRequest& request, int64_t first_slot,
               int64_t rows);

    [[nodiscard]] bool applies() const { return capacity_ > 0; }

    /// Returns the pairs that were re-ranked. Empty if some query's candidates overflowed: the lists are then
    /// wrong, and a Sweep must find them. Throws InvalidRow.
    std::optional<int64_t> run(bool upload);

private:
    Device& device_;
    const ScanRequest& request_;
    Admission admission_;
    TileSet tiles_;
    int capacity_ = 0;
    /// By how much a stage may multiply the rows that have been seen.
    double most_growth_ = 0;
};

}  // namespace knn::device
