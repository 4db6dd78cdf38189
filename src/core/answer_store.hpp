#pragma once

#include <span>

#include "core/neighbor.hpp"

namespace knn {

/// How far a loop over blocks of queries has come. It says nothing of ranks, blocks or devices. Queries are
/// numbered as the rows of the result are.
struct Front {
    /// The queries before this one are finished.
    int64_t answered = 0;
    /// Among those that have been answered or counted.
    int64_t skipped_queries = 0;

    // Lists of any length are all counted before the first is filled.
    int64_t counted = 0;
    int64_t counted_entries = 0;
    /// They may end within the list of query `answered`, whose latest is then `last`.
    int64_t filled_entries = 0;
    Neighbor last{0, -1};

    bool operator==(const Front&) const = default;
};

/// Holds the answers to the front of the queries, so that they outlive the processes. Every rank has one, and
/// every call that is not const is collective and throws AgreedError. Ranks bring different values, or none.
class AnswerStore {
public:
    virtual ~AnswerStore() = default;

    /// Counts, components or offsets, from the number at place `first` on.
    virtual void write_numbers(int64_t first, std::span<const int64_t> numbers, int threads) = 0;
    /// On rank 0.
    virtual void read_numbers(int64_t first, std::span<int64_t> numbers) const = 0;

    /// The entries from place `first` on, where lists lie one after another. Each rank's entries follow
    /// those of the rank before it.
    virtual void write_entries(int64_t first, std::span<const int64_t> rows,
                               std::span<const double> distances, int threads) = 0;

    /// Throws if the lists that have been counted do not fit. Once all are, it reserves their room.
    virtual void make_room(const Front& front) = 0;

    /// Replaces what is saved. Exactly what `front` covers has been written. `parents` are for components,
    /// and give the same sets on every rank.
    virtual void save(const Front& front, std::span<const int64_t> parents) = 0;
    /// On rank 0.
    virtual void read_parents(std::span<int64_t> parents) const = 0;
};

}  // namespace knn
