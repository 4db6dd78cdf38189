#include <gtest/gtest.h>
#include <sys/mman.h>

#include <array>
#include <new>

#include "cluster/comm/runtime.hpp"
#include "tests/cluster/comm/mpi_test.hpp"

namespace knn::test {
namespace {

constexpr std::array<int64_t, 3> piece_sizes{3, 37, mebibyte};

/// Differs for each pair of ranks, and is empty for some.
std::string message(int from, int to) {
    std::string text((from * 5 + to * 3 + 1) % 4 * 29, '\0');
    for (size_t i = 1; i < text.size(); ++i) text[i] = static_cast<char>(i + from * 31L + to * 7L);
    return text;
}

std::byte* bytes_of(std::string& text) {
    return reinterpret_cast<std::byte*>(text.data());
}

TEST(Group, BroadcastsAndGathersText) {
    std::vector<std::string> all(world().size());
    for (int rank = 0; rank < world().size(); ++rank) all[rank] = message(rank, 0);
    for (const int64_t piece_bytes : piece_sizes) {
        const Group group = world().with_piece_bytes(piece_bytes);
        const std::string& own = all[group.rank()];
        EXPECT_EQ(group.broadcast(own), all[0]);
        EXPECT_EQ(group.broadcast(group.is_root() ? "" : own), "");
        EXPECT_EQ(group.all_gather(own), all);
        EXPECT_EQ(group.gather(own), group.is_root() ? all : std::vector<std::string>());
    }
}

TEST(Group, ExchangesUnevenMessagesInPieces) {
    for (const int64_t piece_bytes : piece_sizes) {
        const Group group = world().with_piece_bytes(piece_bytes);
        std::string source;
        std::string expected;
        std::vector<int64_t> sent;
        std::vector<int64_t> received;
        for (int peer = 0; peer < group.size(); ++peer) {
            source += message(group.rank(), peer);
            expected += message(peer, group.rank());
            sent.push_back(std::ssize(message(group.rank(), peer)));
            received.push_back(std::ssize(message(peer, group.rank())));
        }
        std::string target(expected.size() + 1, '!');
        group.all_to_all(bytes_of(source), Group::packed(sent), bytes_of(target), Group::packed(received));
        EXPECT_EQ(target, expected + '!');
    }
}

TEST(Group, ExchangesAtOffsetsBeyond32Bits) {
    // Only the pages that are touched take memory.
    constexpr int64_t far = 5 * gibibyte;
    constexpr int64_t mapped_bytes = far + mebibyte;
    void* mapping = mmap(nullptr, mapped_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (world().reduce(Reduction::max, int64_t{mapping == MAP_FAILED}) != 0)
        GTEST_SKIP() << "no address space";
    auto* source = static_cast<std::byte*>(mapping);
    std::byte* target = source + 4096;
    std::vector<Extent> extents;
    for (int peer = 0; peer < world().size(); ++peer) {
        extents.push_back({far + peer, 1});
        source[far + peer] = static_cast<std::byte>(1 + world().rank() * 16 + peer);
    }
    world().all_to_all(source, extents, target, extents);
    for (int peer = 0; peer < world().size(); ++peer) {
        EXPECT_EQ(target[far + peer], static_cast<std::byte>(1 + peer * 16 + world().rank()));
    }
    munmap(mapping, mapped_bytes);
}

TEST(Group, RefusesAPieceThatMpiCannotCount) {
    EXPECT_THROW((void)world().with_piece_bytes(2 * gibibyte), Error);
}

TEST(Group, Reduces) {
    const int64_t size = world().size();
    const int64_t rank = world().rank();
    EXPECT_EQ(world().reduce(Reduction::sum, rank + (int64_t{1} << 40)),
              size * (size - 1) / 2 + (size << 40));
    EXPECT_EQ(world().reduce(Reduction::min, 10 - rank), 11 - size);
    EXPECT_EQ(world().reduce(Reduction::max, 0.5 * world().rank()), 0.5 * (world().size() - 1));
}

TEST(Group, NumbersTheRanksOfANodeInOrder) {
    const Group node = world().node();
    const std::vector<int> ranks = node.all_gather_values(world().rank());
    EXPECT_TRUE(std::is_sorted(ranks.begin(), ranks.end()));
    EXPECT_EQ(ranks.at(node.rank()), world().rank());
    EXPECT_EQ(world().reduce(Reduction::sum, int64_t{node.is_root() ? node.size() : 0}), world().size());
}

TEST(Group, AgreesOnTheLowestRankThatFailed) {
    world().agree([] {});
    for (int lowest = 0; lowest < world().size(); ++lowest) {
        const auto work = [&] {
            if (world().rank() == lowest) throw InputError("from rank " + std::to_string(lowest));
            if (world().rank() > lowest) throw Error("from a later rank");
        };
        EXPECT_EQ(agreed_failure(ExitCode::bad_input, [&] { world().agree(work); }),
                  "from rank " + std::to_string(lowest));
    }
}

TEST(Group, ExplainsForeignExceptions) {
    const auto on_last_rank = [](auto exception) {
        return agreed_failure(ExitCode::failure, [&] {
            world().agree([&] {
                if (world().rank() == world().size() - 1) throw exception;
            });
        });
    };
    EXPECT_NE(on_last_rank(std::bad_alloc()).find("Lower --memory"), std::string::npos);
    EXPECT_EQ(on_last_rank(std::length_error("too long")), "too long");
    EXPECT_NE(on_last_rank(7).find("unknown"), std::string::npos);
}

TEST(Group, SoloIsAloneInAnyWorld) {
    const Group solo = Group::solo();
    EXPECT_FALSE(solo.uses_mpi());
    EXPECT_EQ(solo.node().size(), 1);
    EXPECT_EQ(solo.all_gather("own"), std::vector<std::string>{"own"});
    EXPECT_THROW(solo.agree([] { throw Error("own"); }), AgreedError);
}

TEST(Runtime, NamesItsLibraryInOneLine) {
    EXPECT_NE(mpi_description().find("MPI"), std::string::npos);
    EXPECT_EQ(mpi_description().find('\n'), std::string::npos);
}

}  // namespace
}  // namespace knn::test
