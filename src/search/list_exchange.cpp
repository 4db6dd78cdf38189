#include "search/list_exchange.hpp"

#include <algorithm>

#include "core/merge.hpp"

namespace knn {

std::vector<Extent> even_extents(int64_t rows, int ranks, int64_t row_bytes) {
    std::vector<int64_t> sizes(ranks);
    for (int rank = 0; rank < ranks; ++rank)
        sizes[rank] = even_part({0, rows}, ranks, rank).size() * row_bytes;
    return Group::packed(sizes);
}

ListExchange::ListExchange(Group group, Backend& backend, const Plan& plan)
    : group_(std::move(group)),
      k_(plan.shape.question.k),
      threads_(plan.ranks[group_.rank()].threads),
      inbox_(backend, group_.size() > 1 ? group_.size() * owned(plan.batch_rows).size() * k_ : 0),
      merged_(backend, group_.size() > 1 || plan.has_rounds() ? owned(plan.batch_rows).size() * k_ : 0) {}

RowRange ListExchange::owned(int64_t queries) const {
    return even_part({0, queries}, group_.size(), group_.rank());
}

void ListExchange::allocate() {
    inbox_.allocate();
    merged_.allocate();
}

void ListExchange::send(std::span<const Neighbor> lists) {
    if (group_.size() == 1) return;
    const int64_t queries = std::ssize(lists) / k_;
    const std::vector<int64_t> received_bytes(group_.size(), owned(queries).size() * list_bytes());
    group_.all_to_all(std::as_bytes(lists).data(), even_extents(queries, group_.size(), list_bytes()),
                      inbox_.bytes(), Group::packed(received_bytes));
}

void ListExchange::merge(std::span<const Neighbor> lists, bool is_first_round) {
    const int64_t queries = owned(std::ssize(lists) / k_).size();
    const Neighbor* received = group_.size() == 1 ? lists.data() : inbox_.data();
    const auto length = static_cast<size_t>(k_);
#pragma omp parallel for num_threads(threads_) if (lists.size() > 65536)
    for (int64_t query = 0; query < queries; ++query) {
        const std::span<Neighbor> best(merged_.data() + query * k_, length);
        for (int rank = 0; rank < group_.size(); ++rank) {
            const std::span<const Neighbor> other(received + (rank * queries + query) * k_, length);
            if (is_first_round && rank == 0) {
                std::ranges::copy(other, best.begin());
            } else {
                merge_into(best, other);
            }
        }
    }
}

void ListExchange::share_limits(std::span<Neighbor> limits) const {
    const RowRange own = owned(std::ssize(limits));
    for (int64_t i = 0; i < own.size(); ++i) limits[own.begin + i] = merged_.data()[(i + 1) * k_ - 1];
    group_.all_gather_in_place(std::as_writable_bytes(limits).data(),
                               even_extents(std::ssize(limits), group_.size(), sizeof(Neighbor)));
}

void ListExchange::collect(std::span<Neighbor> lists) const {
    group_.gather(merged_.bytes(), std::as_writable_bytes(lists).data(),
                  even_extents(std::ssize(lists) / k_, group_.size(), list_bytes()));
}

}  // namespace knn
