#include "storage/export/relay.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/encoding.hpp"
#include "core/parallel.hpp"

namespace knn {
namespace {

/// More would only wait for the writer, and each holds a copy of the labels or ids.
constexpr int most_ranks = 16;
/// These two bound the memory: a thread needs room to make a piece, and the writer holds a round of them.
constexpr int most_threads = 8;
constexpr int64_t most_pieces_in_round = 64;
/// With so many helpers, the writer has enough to do.
constexpr size_t helpers_that_free_the_writer = 4;

}  // namespace

/// One round. The empty order ends the run.
struct Relay::Order {
    std::string subject;
    /// The pieces that each of the first ranks is to make.
    std::vector<RowRange> shares;
    bool ends_pass = false;

    friend auto encoded_members(Order& order) {
        return std::tie(order.subject, order.shares, order.ends_pass);
    }
};

Relay::Relay(Ranks ranks, int threads)
    : ranks_(std::move(ranks)),
      threads_(std::min(threads, most_threads)),
      was_used_(std::min(ranks_.size, most_ranks)) {}

std::exception_ptr Relay::run(const std::function<void()>& work) {
    std::exception_ptr failure;
    try {
        if (ranks_.rank < most_ranks) work();
    } catch (...) {
        if (is_broken_) throw;
        if (writes()) failure = std::current_exception();
    }
    if (writes()) std::ignore = hand_out({});
    while (!is_over_) help("", nullptr);
    return failure;
}

int Relay::ranks_used() const {
    return static_cast<int>(std::count(was_used_.begin(), was_used_.end(), true));
}

void Relay::pass(const std::string& origin, const Pieces& pieces, const Taker& take) {
    const std::string subject = encode(origin, pieces.count);
    writes() ? lead(subject, pieces, take) : help(subject, &pieces);
}

void Relay::lead(const std::string& subject, const Pieces& pieces, const Taker& take) {
    std::vector<int> helpers(was_used_.size() - 1);
    std::iota(helpers.begin(), helpers.end(), 1);
    // The last round's pieces are taken while the next are made.
    std::vector<std::string> waiting;
    int64_t taken = 0;
    const auto take_waiting = [&] {
        for (const std::string& piece : std::exchange(waiting, {})) take(taken++, piece);
    };

    for (int64_t next = 0; next < pieces.count;) {
        std::vector<int> makers = helpers;
        if (helpers.size() < helpers_that_free_the_writer) makers.insert(makers.begin(), 0);
        const int64_t size = std::min(2 * std::ssize(makers) * threads_, most_pieces_in_round);
        const RowRange round{next, std::min(next + size, pieces.count)};
        next = round.end;
        Order order{subject, std::vector<RowRange>(was_used_.size()), next == pieces.count};
        for (int64_t i = 0; i < std::ssize(makers); ++i)
            order.shares[makers[i]] = even_part(round, std::ssize(makers), i);

        std::ignore = hand_out(order);
        std::exception_ptr failure;
        try {
            waiting = make(pieces, order.shares[0], take_waiting);
        } catch (...) {
            failure = std::current_exception();
        }
        std::vector<std::string> replies = collect("");
        if (failure) std::rethrow_exception(failure);

        if (!waiting.empty()) was_used_[0] = true;
        for (const int rank : std::vector(helpers)) {
            const RowRange share = order.shares[rank];
            const bool sits_out = replies[rank].empty();
            std::vector<std::string> made =
                sits_out ? make(pieces, share, [] {})
                         : decode<std::vector<std::string>>(std::exchange(replies[rank], {}));
            if (sits_out) std::erase(helpers, rank);
            if (!share.empty()) was_used_[sits_out ? 0 : rank] = true;
            std::ranges::move(made, std::back_inserter(waiting));
        }
    }
    take_waiting();
}

void Relay::help(const std::string& subject, const Pieces* pieces) {
    if (pieces != nullptr && pieces->count == 0) return;
    while (!is_over_) {
        const Order order = hand_out({});
        if (is_over_) return;
        std::string reply;
        try {
            if (pieces != nullptr && order.subject == subject)
                reply = encode(make(*pieces, order.shares[ranks_.rank], [] {}));
        } catch (...) {
            // The writer makes these pieces itself, and meets the error if it is in the files.
            pieces = nullptr;
        }
        std::ignore = collect(reply);
        if (order.ends_pass) return;
    }
}

std::vector<std::string> Relay::make(const Pieces& pieces, RowRange indices,
                                     const std::function<void()>& meanwhile) const {
    std::vector<std::string> made(indices.size());
    parallel_for(threads_, 1 + indices.size(), [&](int64_t task, int /*thread*/) {
        if (task == 0) return meanwhile();
        made[task - 1] = pieces.make(indices.begin + task - 1);
    });
    return made;
}

Relay::Order Relay::hand_out(const Order& order) {
    is_broken_ = true;
    auto given = decode<Order>(ranks_.broadcast(encode(order)));
    is_broken_ = false;
    is_over_ = given.shares.empty();
    return given;
}

std::vector<std::string> Relay::collect(const std::string& own) {
    is_broken_ = true;
    std::vector<std::string> replies = ranks_.gather(own);
    is_broken_ = false;
    return replies;
}

}  // namespace knn
