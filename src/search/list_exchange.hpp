#pragma once

#include "comm/group.hpp"
#include "search/lazy_buffer.hpp"
#include "search/plan.hpp"

namespace knn {

/// Where each rank's share of `rows` rows lies in an array of them. Rank r has even_part() number r.
std::vector<Extent> even_extents(int64_t rows, int ranks, int64_t row_bytes);

/// Merges the lists of one batch over ranks and rounds. Each rank owns an even share of the batch's queries.
/// `lists` always has one list for each query of the batch.
class ListExchange {
public:
    ListExchange(Group group, Backend& backend, const Plan& plan);

    /// False with one rank and one round, where a scan's lists are the result.
    [[nodiscard]] bool is_needed(int64_t rounds) const { return group_.size() > 1 || rounds > 1; }

    /// Must come before the rest.
    void allocate();

    /// Collective. Sends each list to its owner.
    void send(std::span<const Neighbor> lists);

    /// Merges what send() brought into the owned lists, which the first round starts afresh. On any thread.
    void merge(std::span<const Neighbor> lists, bool is_first_round);

    /// Collective. Gives every rank the last entry of every query's merged list.
    void share_limits(std::span<Neighbor> limits) const;

    /// Collective. Replaces rank 0's `lists` with the merged ones.
    void collect(std::span<Neighbor> lists) const;

private:
    [[nodiscard]] RowRange owned(int64_t queries) const;
    [[nodiscard]] int64_t list_bytes() const { return k_ * int64_t{sizeof(Neighbor)}; }

    Group group_;
    int64_t k_;
    int threads_;
    /// From each rank in turn, a list for each owned query.
    LazyBuffer<Neighbor> inbox_;
    LazyBuffer<Neighbor> merged_;
};

}  // namespace knn
