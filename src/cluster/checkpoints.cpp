#include "cluster/checkpoints.hpp"

#include "index/phase_timer.hpp"

namespace knn {

bool Checkpoints::is_due() const {
    // Only a step that outlasts the whole interval is cut short, which makes a device upload rows that it
    // held.
    constexpr double least_leg_share = 0.75;
    return leg_clock_.seconds() >= least_leg_share * stopping_.checkpoint_seconds;
}

void Checkpoints::read_limits(const Step& step, std::span<Neighbor> limits) const {
    stopping_.store->read_limits(step.queries, limits);
}

void Checkpoints::merge_stored(const Step& step, std::span<Neighbor> lists) const {
    if (has_lists(step)) stopping_.store->merge_stored(step.queries, lists);
}

void Checkpoints::end_leg(std::vector<WorkItem> left, const Step& last, std::span<Neighbor> lists,
                          Worker& writer) {
    if (left != work_ && !left.empty()) {
        if (stopping_.before_save) stopping_.before_save();
        std::future<void> saved;
        if (group_.is_root() && stopping_.store != nullptr) {
            saved = writer.submit(lookout_.guard([this, left, last, lists] {
                const PhaseTimer timer("write", &write_seconds_);
                if (!lists.empty()) merge_stored(last, lists);
                stopping_.store->save(left, lists);
            }));
        }
        lookout_.await(saved);
    }
    work_ = std::move(left);
}

}  // namespace knn
