#include "cluster/list_exchange.hpp"

#include <algorithm>
#include <numeric>

#include "core/merge.hpp"

namespace knn {
namespace {

/// The lists of a batch travel in about this many pieces when all are full, within the bounds below.
constexpr double full_pieces = 8;
constexpr double least_box_bytes = 256 * kibibyte;
constexpr double most_box_bytes = 32 * mebibyte;
/// Fewer entries are not worth waking threads for.
constexpr int64_t least_parallel_entries = 65536;
constexpr int64_t neighbor_bytes = sizeof(Neighbor);

/// Where the packed entries of `queries` lie.
RowRange entries_of(const int64_t* ends, RowRange queries) {
    return {queries.begin > 0 ? ends[queries.begin - 1] : 0, queries.end > 0 ? ends[queries.end - 1] : 0};
}

int64_t length_of(std::span<const Neighbor> list) {
    if (list.back() < no_neighbor()) return std::ssize(list);
    return std::ranges::find(list, no_neighbor()) - list.begin();
}

int64_t total_bytes(std::span<const Extent> packed) {
    return packed.back().offset + packed.back().bytes;
}

}  // namespace

std::vector<Extent> even_extents(int64_t rows, int ranks, int64_t row_bytes) {
    std::vector<int64_t> sizes(ranks);
    for (int rank = 0; rank < ranks; ++rank)
        sizes[rank] = even_part({0, rows}, ranks, rank).size() * row_bytes;
    return Group::packed(sizes);
}

ExchangeSizes::ExchangeSizes(int64_t team_size, int64_t queries, int64_t k, bool has_rounds) {
    const auto owned = static_cast<double>(divide_up(queries, team_size));
    if (team_size > 1 || has_rounds) merged_entries = owned * static_cast<double>(k);
    if (team_size == 1) return;
    const double query_entries = static_cast<double>(team_size - 1) * static_cast<double>(k);
    const double query_bytes = query_entries * sizeof(Neighbor);
    const double box_bytes = std::clamp(owned * query_bytes / full_pieces, least_box_bytes, most_box_bytes);
    piece_queries = static_cast<int64_t>(std::clamp(box_bytes / query_bytes, 1.0, owned));
    box_entries = static_cast<double>(piece_queries) * query_entries;
    ends = owned * static_cast<double>(team_size);
}

ListExchange::ListExchange(Group team, Backend& backend, const Plan& plan, const RankPlan& own)
    : team_(std::move(team)),
      k_(plan.shape.question.k),
      threads_(own.threads),
      sizes_(team_.size(), own.sizes.batch_rows, k_, plan.has_rounds()),
      sent_ends_(backend, static_cast<int64_t>(sizes_.ends)),
      received_ends_(backend, static_cast<int64_t>(sizes_.ends)),
      outbox_(backend, static_cast<int64_t>(sizes_.box_entries)),
      inbox_(backend, static_cast<int64_t>(sizes_.box_entries)),
      merged_(backend, static_cast<int64_t>(sizes_.merged_entries)) {}

void ListExchange::allocate() {
    sent_ends_.allocate();
    received_ends_.allocate();
    outbox_.allocate();
    inbox_.allocate();
    merged_.allocate();
}

void ListExchange::merge(std::span<const Neighbor> lists, bool is_first_round) {
    const int64_t queries = std::ssize(lists) / k_;
    if (team_.size() == 1) return merge_piece(lists, {queries, 0, 1}, {}, is_first_round);
    exchange_lengths(lists);
    for (Piece piece{queries, 0, count_pieces(queries)}; piece.index < piece.count; ++piece.index) {
        std::vector<Extent> sent = outgoing(piece);
        const std::byte* source = pack(lists, piece, sent);
        const std::vector<Extent> received = incoming(piece);
        team_.all_to_all(source, sent, inbox_.bytes(), received);
        merge_piece(lists, piece, received, is_first_round);
    }
}

void ListExchange::exchange_lengths(std::span<const Neighbor> lists) {
    const int64_t queries = std::ssize(lists) / k_;
    int64_t* ends = sent_ends_.data();
#pragma omp parallel for num_threads(threads_) if (queries > least_parallel_entries)
    for (int64_t query = 0; query < queries; ++query) ends[query] = length_of(lists.subspan(query * k_, k_));
    for (int rank = 0; rank < team_.size(); ++rank) {
        const RowRange theirs = owned_by(rank, queries);
        std::partial_sum(ends + theirs.begin, ends + theirs.end, ends + theirs.begin);
    }
    const std::vector<int64_t> received_bytes(team_.size(), owned(queries).size() * int64_t{sizeof(int64_t)});
    team_.all_to_all(sent_ends_.bytes(), even_extents(queries, team_.size(), sizeof(int64_t)),
                     received_ends_.bytes(), Group::packed(received_bytes));
}

int64_t ListExchange::count_pieces(int64_t queries) const {
    const int64_t when_full = divide_up(divide_up(queries, team_.size()), sizes_.piece_queries);
    if (when_full == 1) return 1;
    const Piece whole{queries, 0, 1};
    const int64_t bytes = std::max(total_bytes(outgoing(whole)), total_bytes(incoming(whole)));
    const bool fits = static_cast<double>(bytes) <= sizes_.box_entries * sizeof(Neighbor);
    return team_.reduce(Reduction::max, fits ? int64_t{1} : when_full);
}

std::vector<Extent> ListExchange::outgoing(Piece piece) const {
    std::vector<int64_t> bytes(team_.size());
    for (int rank = 0; rank < team_.size(); ++rank) {
        const RowRange theirs = owned_by(rank, piece.queries);
        if (rank != team_.rank())
            bytes[rank] =
                entries_of(sent_ends_.data() + theirs.begin, piece.of(theirs)).size() * neighbor_bytes;
    }
    return Group::packed(bytes);
}

std::vector<Extent> ListExchange::incoming(Piece piece) const {
    const RowRange own = owned(piece.queries);
    std::vector<int64_t> bytes(team_.size());
    for (int rank = 0; rank < team_.size(); ++rank) {
        if (rank != team_.rank())
            bytes[rank] =
                entries_of(received_ends_.data() + rank * own.size(), piece.of(own)).size() * neighbor_bytes;
    }
    return Group::packed(bytes);
}

const std::byte* ListExchange::pack(std::span<const Neighbor> lists, Piece piece, std::vector<Extent>& sent) {
    const int64_t list_bytes = k_ * neighbor_bytes;
    bool are_full = true;
    for (int rank = 0; rank < team_.size(); ++rank) {
        are_full &= rank == team_.rank() ||
                    sent[rank].bytes == piece.of(owned_by(rank, piece.queries)).size() * list_bytes;
    }
    for (int rank = 0; rank < team_.size(); ++rank) {
        if (sent[rank].bytes == 0) continue;
        const RowRange theirs = owned_by(rank, piece.queries);
        const RowRange some = piece.of(theirs);
        // Full lists are packed already.
        if (are_full) {
            sent[rank].offset = (theirs.begin + some.begin) * list_bytes;
            continue;
        }
        const int64_t* ends = sent_ends_.data() + theirs.begin;
        const int64_t shift = sent[rank].offset / neighbor_bytes - entries_of(ends, some).begin;
#pragma omp parallel for num_threads(threads_) if (sent[rank].bytes > least_parallel_entries * neighbor_bytes)
        for (int64_t i = some.begin; i < some.end; ++i) {
            const RowRange entries = entries_of(ends, {i, i + 1});
            std::copy_n(&lists[(theirs.begin + i) * k_], entries.size(),
                        outbox_.data() + (shift + entries.begin));
        }
    }
    return are_full ? std::as_bytes(lists).data() : outbox_.bytes();
}

void ListExchange::merge_piece(std::span<const Neighbor> lists, Piece piece, std::span<const Extent> received,
                               bool is_first_round) {
    const RowRange own = owned(piece.queries);
    const RowRange some = piece.of(own);
#pragma omp parallel for num_threads(threads_) if (some.size() * k_ * team_.size() > least_parallel_entries)
    for (int64_t i = some.begin; i < some.end; ++i) {
        const std::span<Neighbor> best(merged_.data() + i * k_, k_);
        const std::span<const Neighbor> local = lists.subspan((own.begin + i) * k_, k_);
        if (is_first_round) {
            std::ranges::copy(local, best.begin());
        } else {
            merge_into(best, local);
        }
        for (int64_t rank = 0; rank < std::ssize(received); ++rank) {
            if (received[rank].bytes == 0) continue;
            const int64_t* ends = received_ends_.data() + rank * own.size();
            const int64_t first =
                received[rank].offset / neighbor_bytes + entries_of(ends, {some.begin, i}).size();
            merge_into(best, std::span(inbox_.data() + first, entries_of(ends, {i, i + 1}).size()));
        }
    }
}

void ListExchange::share_limits(std::span<Neighbor> limits, bool has_limits) const {
    const RowRange own = owned(std::ssize(limits));
    for (int64_t i = 0; i < own.size(); ++i) {
        const Neighbor last = merged_.data()[(i + 1) * k_ - 1];
        limits[own.begin + i] = has_limits ? std::min(limits[own.begin + i], last) : last;
    }
    gather_limits(limits);
}

void ListExchange::share_pilot(std::span<const Neighbor> owned_lists, std::span<Neighbor> limits) const {
    const RowRange own = owned(std::ssize(limits));
    for (int64_t i = 0; i < own.size(); ++i) {
        Neighbor& limit = limits[own.begin + i] = owned_lists[(i + 1) * k_ - 1];
        // The pilot's lists are dropped, so their last entries must pass again.
        if (limit < no_neighbor()) ++limit.row;
    }
    gather_limits(limits);
}

void ListExchange::gather_limits(std::span<Neighbor> limits) const {
    team_.all_gather_in_place(std::as_writable_bytes(limits).data(),
                              even_extents(std::ssize(limits), team_.size(), sizeof(Neighbor)));
}

}  // namespace knn
