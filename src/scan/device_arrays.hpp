#pragma once

#include <functional>
#include <memory>
#include <span>

#include "core/metric.hpp"
#include "core/neighbor.hpp"
#include "core/strided.hpp"

namespace knn {

/// Memory that must not outlive whatever allocated it. It is not initialised.
using Buffer = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

/// Work on arrays in a device's memory, for callers whose own arrays lie there. Each call returns when its
/// work is done, and throws Error. Thread-safe.
class DeviceArrays {
public:
    virtual ~DeviceArrays() = default;

    /// As Rows::device numbers it.
    [[nodiscard]] virtual int device() const = 0;

    [[nodiscard]] virtual Buffer allocate(int64_t bytes) const = 0;
    /// In any direction.
    virtual void copy(void* to, const void* from, int64_t bytes) const = 0;
    /// For Rows::stream.
    virtual void wait_for(void* stream) const = 0;

    /// As gather_rows() and split_lists(), with every array on the device.
    virtual void gather(StridedRows rows, ElementType target, std::byte* out) const = 0;
    virtual void split(Metric metric, std::span<const Neighbor> lists, double* distances,
                       int64_t* rows) const = 0;
};

}  // namespace knn
