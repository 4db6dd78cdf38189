#pragma once

#include <array>
#include <future>

#include "cluster/steps.hpp"
#include "index/lazy_buffer.hpp"

namespace knn {

/// The host memory of the steps in flight. Steps take two slots in turn, and batches two buffers, so that one
/// can be filled while the other is in use.
class StepBuffers {
public:
    struct Slot {
        LazyBuffer<Neighbor> lists;
        LazyBuffer<Neighbor> limits;
        /// The front of the step's run that `lists` cover.
        RowRange finished;
        int64_t pruned_pairs = 0;
        std::future<void> scanned;
        /// The sink has let go of `lists`. Used only where there is one rank.
        std::future<void> written;
    };

    struct BatchBuffer {
        LazyBuffer<std::byte> rows;
        /// The k-th entries that earlier legs found. Allocated only if there are any. If rank 0 alone
        /// writes, it has room for the whole batch's.
        LazyBuffer<Neighbor> stored_limits;
        /// The batch whose portion it holds in full.
        RowRange held;
    };

    StepBuffers(const Group& group, Backend& backend, const Plan& plan, int64_t query_bytes);

    [[nodiscard]] std::span<Slot> slots() { return slots_; }
    [[nodiscard]] Slot& slot_of(const Step& step) { return slots_.at(step.number % 2); }
    /// That of the step before it, and of the one after.
    [[nodiscard]] Slot& other_slot(const Step& step) { return slots_.at((step.number + 1) % 2); }
    [[nodiscard]] BatchBuffer& batch_of(const Step& step) { return batches_.at(step.batch % 2); }

    // For the step's portion.
    [[nodiscard]] std::span<Neighbor> lists_of(const Step& step) {
        return slot_of(step).lists.first(step.portion.size() * k_);
    }
    [[nodiscard]] std::span<Neighbor> limits_of(const Step& step) {
        return slot_of(step).limits.first(step.portion.size());
    }

    /// A leg starts in the first buffer, and need not read its queries again if they are at hand.
    void prepare_leg(int64_t first_query);

private:
    int64_t k_;
    std::array<BatchBuffer, 2> batches_;
    std::array<Slot, 2> slots_;
};

/// Where each rank's portion lies in an array with `query_bytes` for each query of the step's batch.
std::vector<Extent> portion_extents(const Plan& plan, const Step& step, int64_t query_bytes);

}  // namespace knn
