#include "storage/export/relay.hpp"

#include <gtest/gtest.h>

#include <atomic>
#include <barrier>
#include <thread>

#include "core/error.hpp"

namespace knn {
namespace {

struct Outcome {
    std::string error;
    int ranks_used = 0;
};

/// Threads stand in for the ranks.
Outcome run_ranks(int size, int threads, const std::function<void(Relay&, int rank)>& work) {
    std::barrier<> meeting(size);
    std::vector<std::string> texts(size);
    const auto all_gather = [&](int rank, const std::string& own) {
        texts[rank] = own;
        meeting.arrive_and_wait();
        std::vector<std::string> all = texts;
        meeting.arrive_and_wait();
        return all;
    };
    Outcome outcome;
    std::vector<std::thread> ranks(size);
    for (int rank = 0; rank < size; ++rank) {
        ranks[rank] = std::thread([&, rank] {
            Relay relay({rank, size, [&](const std::string& own) { return all_gather(rank, own).front(); },
                         [&](const std::string& own) { return all_gather(rank, own); }},
                        threads);
            try {
                if (const std::exception_ptr failure = relay.run([&] { work(relay, rank); }))
                    std::rethrow_exception(failure);
            } catch (const Error& error) {
                EXPECT_EQ(rank, 0);
                outcome.error = error.what();
            }
            if (rank == 0) outcome.ranks_used = relay.ranks_used();
        });
    }
    for (std::thread& rank : ranks) rank.join();
    return outcome;
}

std::string numbered(int64_t index) {
    return index % 7 == 3 ? "" : std::to_string(index) + ' ';
}

std::string all_numbered(int64_t count) {
    std::string all;
    for (int64_t index = 0; index < count; ++index) all += numbered(index);
    return all;
}

Relay::Taker append_to(std::string& file) {
    return [&file](int64_t /*index*/, std::string_view piece) { file += piece; };
}

TEST(Relay, EachPieceIsMadeOnceAndTakenInOrder) {
    for (const auto [size, threads, users] :
         {std::array{1, 1, 1}, {1, 3, 1}, {3, 2, 3}, {6, 1, 5}, {18, 1, 15}}) {
        std::string file;
        std::atomic<int> made = 0;
        const Outcome outcome = run_ranks(size, threads, [&](Relay& relay, int /*rank*/) {
            for (const int64_t count : {1, 0, 100, 5}) {
                const auto make = [&](int64_t index) {
                    ++made;
                    return numbered(index);
                };
                relay.pass("same", {count, make}, append_to(file));
            }
        });
        EXPECT_EQ(file, all_numbered(1) + all_numbered(100) + all_numbered(5)) << size;
        EXPECT_EQ(made, 106) << size;
        EXPECT_EQ(outcome.ranks_used, users) << size;
    }
}

TEST(Relay, AHelperThatFailsOrSeesOtherFilesSitsOut) {
    std::string file;
    const Outcome outcome = run_ranks(6, 1, [&](Relay& relay, int rank) {
        if (rank == 1) throw Error("no such file");
        const auto make = [&](int64_t index) {
            if (rank == 2 && index > 20) throw Error("out of memory");
            return rank == 3 || rank == 4 ? "wrong" : numbered(index);
        };
        relay.pass(rank == 3 ? "other" : "same", {rank == 4 ? 61 : 60, make}, append_to(file));
    });
    EXPECT_EQ(outcome.error, "");
    EXPECT_EQ(file, all_numbered(60));
    EXPECT_EQ(outcome.ranks_used, 3);
}

TEST(Relay, TheFirstErrorInThePiecesComesOut) {
    const auto make = [](int64_t index) {
        if (index >= 13) throw Error("piece " + std::to_string(index));
        return numbered(index);
    };
    for (const int size : {1, 2, 3, 7}) {
        std::string file;
        const auto work = [&](Relay& relay, int /*rank*/) {
            relay.pass("same", {50, make}, append_to(file));
        };
        EXPECT_EQ(run_ranks(size, 2, work).error, "piece 13");
    }
}

TEST(Relay, TheWritersErrorEndsEveryRank) {
    for (const int64_t failing : {-1, 0, 17, 49}) {
        const Outcome outcome = run_ranks(3, 2, [&](Relay& relay, int rank) {
            if (rank == 0 && failing < 0) throw Error("the disk is full");
            for (int pass = 0; pass < 2; ++pass) {
                relay.pass("same", {50, numbered}, [&](int64_t index, std::string_view /*piece*/) {
                    if (index == failing) throw Error("the disk is full");
                });
            }
        });
        EXPECT_EQ(outcome.error, "the disk is full");
    }
}

}  // namespace
}  // namespace knn
