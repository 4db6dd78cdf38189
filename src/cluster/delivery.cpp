#include "cluster/delivery.hpp"

#include "index/phase_timer.hpp"

namespace knn {

Delivery::Delivery(Crew& crew, Backend& backend, ResultSink* sink)
    : crew_(crew),
      sink_(sink),
      collected_(backend,
                 crew.group.is_root() && crew.group.size() > 1 ? crew.plan.batch_rows * crew.k() : 0) {}

std::span<Neighbor> Delivery::collect(const Step& step) {
    const Group& group = crew_.group;
    const std::span<Neighbor> scanned = crew_.buffers.lists_of(step);
    const bool is_merged = crew_.exchange.is_needed(step.rounds);
    if (group.size() == 1 && !is_merged) return scanned;
    crew_.lookout.await(collected_written_);
    const PhaseTimer timer("merge", &crew_.report.seconds.merge);
    const std::span<const Neighbor> own = is_merged ? crew_.exchange.merged(step.portion.size()) : scanned;
    const std::span<Neighbor> whole =
        group.size() == 1 ? scanned : collected_.first(group.is_root() ? step.queries.size() * crew_.k() : 0);
    const int64_t list_bytes = crew_.k() * int64_t{sizeof(Neighbor)};
    group.gather(std::as_bytes(own).data(), std::as_writable_bytes(whole).data(),
                 crew_.plan.split == Split::train
                     ? even_extents(step.queries.size(), group.size(), list_bytes)
                     : portion_extents(crew_.plan, step, list_bytes));
    return whole;
}

void Delivery::deliver(const Step& step) {
    const std::span<Neighbor> lists = collect(step);
    if (!crew_.group.is_root()) return;
    std::future<void>& written =
        crew_.group.size() == 1 ? crew_.buffers.slot_of(step).written : collected_written_;
    written = crew_.submit(writer_, [this, step, lists] {
        const PhaseTimer timer("write", &crew_.report.seconds.write);
        crew_.checkpoints.merge_stored(step, lists);
        sink_->write(step.queries, lists, crew_.own.threads);
    });
}

void Delivery::await_written() {
    crew_.lookout.await(collected_written_);
    if (crew_.group.size() > 1) return;
    for (StepBuffers::Slot& slot : crew_.buffers.slots()) crew_.lookout.await(slot.written);
}

}  // namespace knn
