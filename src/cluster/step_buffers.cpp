#include "cluster/step_buffers.hpp"

namespace knn {
namespace {

StepBuffers::BatchBuffer make_batch_buffer(const Group& group, Backend& backend, const Plan& plan,
                                           int64_t query_bytes) {
    const int64_t own_rows = plan.ranks[group.rank()].sizes.batch_rows;
    return {{backend, own_rows * query_bytes},
            {backend, group.is_root() && !plan.owners_write ? plan.batch_rows : own_rows}};
}

StepBuffers::Slot make_slot(const Group& group, Backend& backend, const Plan& plan) {
    const int64_t own_rows = plan.ranks[group.rank()].sizes.batch_rows;
    return {{backend, own_rows * plan.shape.question.k}, {backend, plan.has_rounds() ? own_rows : 0}};
}

}  // namespace

StepBuffers::StepBuffers(const Group& group, Backend& backend, const Plan& plan, int64_t query_bytes)
    : k_(plan.shape.question.k),
      batches_{make_batch_buffer(group, backend, plan, query_bytes),
               make_batch_buffer(group, backend, plan, query_bytes)},
      slots_{make_slot(group, backend, plan), make_slot(group, backend, plan)} {}

void StepBuffers::prepare_leg(int64_t first_query) {
    if (!batches_[1].held.empty() && batches_[1].held.begin == first_query)
        std::swap(batches_[0], batches_[1]);
}

std::vector<Extent> portion_extents(const Plan& plan, const Step& step, int64_t query_bytes) {
    std::vector<int64_t> bytes;
    for (const RankPlan& rank : plan.ranks)
        bytes.push_back(rank.portion.of(step.queries).size() * query_bytes);
    return Group::packed(bytes);
}

}  // namespace knn
