#pragma once

#include "cluster/comm/group.hpp"
#include "cluster/plan.hpp"
#include "index/lazy_buffer.hpp"

namespace knn {

/// Where each rank's share of `rows` rows lies in an array of them. Rank r has even_part() number r.
std::vector<Extent> even_extents(int64_t rows, int ranks, int64_t row_bytes);

/// What a ListExchange allocates. Counts are doubles, as in the planner.
struct ExchangeSizes {
    /// For a team that scans up to `queries` at once.
    ExchangeSizes(int64_t team_size, int64_t queries, int64_t k, bool has_rounds);

    [[nodiscard]] double bytes() const {
        return (merged_entries + 2 * box_entries) * sizeof(Neighbor) + 2 * ends * sizeof(int64_t);
    }

    /// A piece has room for this many full lists to and from each rank.
    int64_t piece_queries = 1;
    double merged_entries = 0;
    double box_entries = 0;
    double ends = 0;
};

/// Merges lists over the rounds of a batch, and over a *team*: the ranks that scan the same queries. Each of
/// them owns an even share of those queries. `lists` and `limits` have one element for each of the team's.
class ListExchange {
public:
    ListExchange(Group team, Backend& backend, const Plan& plan, const RankPlan& own);

    /// False with one rank and one round, where a scan's lists are the result.
    [[nodiscard]] bool is_needed(int64_t rounds) const { return team_.size() > 1 || rounds > 1; }
    [[nodiscard]] RowRange owned(int64_t queries) const { return owned_by(team_.rank(), queries); }

    /// Must come before merge().
    void allocate();

    /// Collective. Sends the entries of each list, without its padding, to its owner, who merges them into
    /// the owned lists. The first round starts those afresh.
    void merge(std::span<const Neighbor> lists, bool is_first_round);

    [[nodiscard]] std::span<const Neighbor> merged(int64_t queries) const {
        return merged_.first(owned(queries).size() * k_);
    }

    /// Collective. Gives every rank the last entry of every query's merged list or, where `limits` hold
    /// limits already, the owner's if that is lower.
    void share_limits(std::span<Neighbor> limits, bool has_limits) const;

    /// Collective. Gives every rank the limits that a pilot found. `owned_lists` are for the owned queries.
    void share_pilot(std::span<const Neighbor> owned_lists, std::span<Neighbor> limits) const;

private:
    /// One of `count` even pieces of every rank's owned queries, out of `queries` in all.
    struct Piece {
        int64_t queries;
        int64_t index;
        int64_t count;

        [[nodiscard]] RowRange of(RowRange owned) const { return even_part({0, owned.size()}, count, index); }
    };

    [[nodiscard]] RowRange owned_by(int rank, int64_t queries) const {
        return even_part({0, queries}, team_.size(), rank);
    }
    void exchange_lengths(std::span<const Neighbor> lists);
    /// Collective.
    [[nodiscard]] int64_t count_pieces(int64_t queries) const;
    [[nodiscard]] std::vector<Extent> outgoing(Piece piece) const;
    [[nodiscard]] std::vector<Extent> incoming(Piece piece) const;
    /// Returns the buffer to which `sent` then refers.
    const std::byte* pack(std::span<const Neighbor> lists, Piece piece, std::vector<Extent>& sent);
    void merge_piece(std::span<const Neighbor> lists, Piece piece, std::span<const Extent> received,
                     bool is_first_round);
    void gather_limits(std::span<Neighbor> limits) const;

    Group team_;
    int64_t k_;
    int threads_;
    ExchangeSizes sizes_;
    /// For each owner in turn, where each of its queries' entries would end if they were packed together.
    LazyBuffer<int64_t> sent_ends_;
    /// The same from each rank in turn, for the owned queries.
    LazyBuffer<int64_t> received_ends_;
    LazyBuffer<Neighbor> outbox_;
    LazyBuffer<Neighbor> inbox_;
    LazyBuffer<Neighbor> merged_;
};

}  // namespace knn
