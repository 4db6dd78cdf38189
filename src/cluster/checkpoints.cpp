#include "cluster/checkpoints.hpp"

#include "index/phase_timer.hpp"

namespace knn {

bool Checkpoints::is_due() const {
    // Only a step that outlasts the whole interval is cut short, which makes a device upload rows that it
    // held.
    constexpr double least_leg_share = 0.75;
    return leg_clock_.seconds() >= least_leg_share * stopping_.checkpoint_seconds;
}

void Checkpoints::read_limits(RowRange queries, std::span<Neighbor> limits) const {
    stopping_.store->read_limits(queries, limits);
}

void Checkpoints::merge_stored(const Step& step, RowRange queries, std::span<Neighbor> lists) const {
    if (has_lists(step) && !lists.empty()) stopping_.store->merge_stored(queries, lists);
}

void Checkpoints::end_leg(std::vector<WorkItem> left, const Step& last, RowRange queries,
                          std::span<Neighbor> lists, Worker& writer) {
    if (left != work_ && !left.empty()) {
        if (stopping_.before_save) stopping_.before_save();
        const bool saves = stopping_.store != nullptr && (owners_write_ || group_.is_root());
        std::future<void> done;
        if (saves) {
            done = writer.submit(lookout_.guard([this, left, last, queries, lists] {
                const PhaseTimer timer("write", &write_seconds_);
                merge_stored(last, queries, lists);
                if (!owners_write_) stopping_.store->save(left, lists);
            }));
        }
        lookout_.await(done);
        if (saves && owners_write_) {
            const PhaseTimer timer("write", &write_seconds_);
            stopping_.store->save(left, lists);
        }
    }
    work_ = std::move(left);
}

}  // namespace knn
