#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/rows.hpp"

namespace knn {

/// A file's content, in pieces that can be made in any order, by several threads at once.
struct Pieces {
    int64_t count = 0;
    std::function<std::string(int64_t index)> make;
};

/// Lets the threads of several ranks make the pieces of a file, which rank 0, the *writer*, takes in order.
///
/// The other ranks are *helpers*, and the file never depends on one. A helper that fails, or that sees other
/// files than the writer, sits out. So bytes and errors are the same on any number of ranks.
class Relay {
public:
    /// As a Group has them.
    struct Ranks {
        int rank = 0;
        int size = 1;
        std::function<std::string(std::string)> broadcast;
        std::function<std::vector<std::string>(const std::string&)> gather;
    };

    using Taker = std::function<void(int64_t index, std::string_view piece)>;

    Relay(Ranks ranks, int threads);

    /// Collective. Runs `work`, unless there are ranks enough without this one. Returns what it threw on the
    /// writer.
    [[nodiscard]] std::exception_ptr run(const std::function<void()>& work);

    [[nodiscard]] bool writes() const { return ranks_.rank == 0; }
    /// On the writer: how many ranks have made a piece.
    [[nodiscard]] int ranks_used() const;

    /// For `work`, which calls it in the same order on every rank. `origin` tells what the pieces are made
    /// from. Only the writer calls `take`, on any of its threads.
    void pass(const std::string& origin, const Pieces& pieces, const Taker& take);

private:
    struct Order;

    void lead(const std::string& subject, const Pieces& pieces, const Taker& take);
    /// Answers orders until the end of a pass. `pieces` is null to sit it out.
    void help(const std::string& subject, const Pieces* pieces);
    /// `meanwhile` runs on one of the threads.
    [[nodiscard]] std::vector<std::string> make(const Pieces& pieces, RowRange indices,
                                                const std::function<void()>& meanwhile) const;
    [[nodiscard]] Order hand_out(const Order& order);
    [[nodiscard]] std::vector<std::string> collect(const std::string& own);

    Ranks ranks_;
    int threads_;
    std::vector<bool> was_used_;
    bool is_over_ = false;
    /// Set by an error between ranks, after which they are out of step.
    bool is_broken_ = false;
};

}  // namespace knn
