#pragma once

#include "kernels/tree/steps.hpp"
#include "scan/tree/engine.hpp"

namespace knn::tree {

/// A device that runs steps. Functions may return before their work is done; it is done in order.
class Executor {
public:
    virtual ~Executor() = default;

    [[nodiscard]] virtual Speeds speeds() const = 0;
    /// How many columns of pairs a walk gets through in about 25 ms, at its slowest.
    [[nodiscard]] virtual double values_per_launch() const = 0;
    /// What allocating may take beyond the arrays.
    [[nodiscard]] virtual int64_t overhead_bytes() const = 0;

    /// Makes it the calling thread's device.
    virtual void select() = 0;

    using Allocate = std::function<void*(int64_t bytes)>;
    /// Frees that side's arrays. Then it calls `allocate_all`, perhaps twice, and the last call's arrays are
    /// real.
    virtual void lay_out(Side side, const std::function<void(const Allocate&)>& allocate_all) = 0;
    virtual void release() = 0;

    /// In either direction.
    virtual void copy(void* to, const void* from, int64_t bytes) = 0;
    /// Copies to the host once all earlier work is done, beside later work.
    virtual void download(void* to, const void* from, int64_t bytes) = 0;
    virtual void run(const Step& step, RowRange items) = 0;
    /// Adds to `effort`.
    virtual void advance(const Advance& step, RowRange items, Effort* effort) = 0;

    /// At most sort_fixed_bytes + rows · sort_bytes_per_row, which footprints count on.
    [[nodiscard]] virtual int64_t sort_space_bytes(int rows) = 0;
    static constexpr int64_t sort_fixed_bytes = mebibyte;
    static constexpr int64_t sort_bytes_per_row = 4;
    /// Sorts stably by the low `bits` of the keys. It may spoil the input, and swap the arrays of a pair.
    virtual void sort_pairs(SortArrays& arrays, int rows, int bits) = 0;

    virtual void wait() = 0;
    // As in Engine.
    virtual void quiesce() noexcept = 0;
    virtual double take_longest_launch_seconds() = 0;
};

/// An engine that orders, builds and searches on the device.
std::unique_ptr<Engine> make_device_engine(std::unique_ptr<Executor> executor);

}  // namespace knn::tree
