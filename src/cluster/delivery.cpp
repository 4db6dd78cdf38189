#include "cluster/delivery.hpp"

#include <algorithm>

#include "index/phase_timer.hpp"

namespace knn {

static int64_t most_collected_lists(const Crew& crew) {
    if (crew.group.size() == 1) return 0;
    if (crew.plan.owners_write) return divide_up(crew.own.sizes.batch_rows, crew.team.size());
    return crew.group.is_root() ? crew.plan.batch_rows : 0;
}

Delivery::Delivery(Crew& crew, Backend& backend, ResultSink* sink)
    : crew_(crew), sink_(sink), collected_(backend, most_collected_lists(crew) * crew.k()) {}

std::span<Neighbor> Delivery::collect(const Step& step) {
    const Group& group = crew_.group;
    const std::span<Neighbor> scanned = crew_.buffers.lists_of(step);
    const bool is_merged = crew_.exchange.is_needed(step.rounds);
    if (group.size() == 1 && !is_merged) return scanned;
    crew_.lookout.await(collected_written_);
    const PhaseTimer timer("merge", &crew_.report.seconds.merge);
    const std::span<const Neighbor> own = is_merged ? crew_.exchange.merged(step.portion.size()) : scanned;
    const std::span<Neighbor> whole =
        group.size() == 1 ? scanned : collected_.first(crew_.written_queries(step).size() * crew_.k());
    if (crew_.plan.owners_write) {
        std::ranges::copy(own, whole.begin());
        return whole;
    }
    const int64_t list_bytes = crew_.k() * int64_t{sizeof(Neighbor)};
    group.gather(std::as_bytes(own).data(), std::as_writable_bytes(whole).data(),
                 crew_.plan.split == Split::train
                     ? even_extents(step.queries.size(), group.size(), list_bytes)
                     : portion_extents(crew_.plan, step, list_bytes));
    return whole;
}

void Delivery::deliver(const Step& step) {
    const std::span<Neighbor> lists = collect(step);
    if (lists.empty()) return;
    std::future<void>& written =
        crew_.group.size() == 1 ? crew_.buffers.slot_of(step).written : collected_written_;
    written = crew_.submit(writer_, [this, step, lists] {
        const PhaseTimer timer("write", &crew_.report.seconds.write);
        const RowRange queries = crew_.written_queries(step);
        crew_.checkpoints.merge_stored(step, queries, lists);
        sink_->write(queries, lists, crew_.own.threads);
    });
}

void Delivery::await_written() {
    crew_.lookout.await(collected_written_);
    if (crew_.group.size() > 1) return;
    for (StepBuffers::Slot& slot : crew_.buffers.slots()) crew_.lookout.await(slot.written);
}

}  // namespace knn
