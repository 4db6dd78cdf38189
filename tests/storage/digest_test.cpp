#include "storage/checkpoint/digest.hpp"

#include <gtest/gtest.h>

#include <array>
#include <random>
#include <set>

#include "storage/checkpoint/digest_bytes.hpp"
#include "tests/support/probe_source.hpp"

namespace knn::test {
namespace {

std::vector<std::byte> random_bytes(size_t count) {
    std::mt19937 random(1);
    std::vector<std::byte> bytes(count);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
    return bytes;
}

TEST(Digest, AddsUpOverAnyCut) {
    const std::vector<std::byte> bytes = random_bytes(20'000);
    const std::span all(bytes);
    for (const int64_t cut : {0, 1, 4093, 4096, 9001, 20'000}) {
        EXPECT_EQ(digest_bytes(all.first(cut), 3) + digest_bytes(all.subspan(cut), 3 + cut),
                  digest_bytes(all, 3));
    }
}

TEST(Digest, EveryPlaceHasItsOwnWeight) {
    std::set<uint64_t> seen{0};
    for (int64_t place = 0; place < 3 * 4096; ++place)
        EXPECT_TRUE(seen.insert(digest_bytes(std::array{std::byte{128}}, place)).second) << place;
}

TEST(Digest, DoesNotDependOnHowTheRowsWereRead) {
    constexpr int64_t rows = 3000;
    constexpr int64_t columns = 3001;
    const std::vector<std::byte> bytes = random_bytes(rows * columns);
    const test::ProbeSource source({bytes.data(), rows, columns, ElementType::uint8});
    const DigestedSource digested(source, {5, rows - 5});
    ASSERT_EQ(digested.block_count(), 3);

    std::vector<std::byte> out(bytes.size());
    digested.read({0, 6}, out.data(), 1);
    EXPECT_TRUE(digested.block(0).is_touched && digested.block(0).digest == 0 &&
                !digested.block(1).is_touched);
    std::mt19937 random(2);
    for (int turn = 0; turn < 30; ++turn) {
        const auto begin = static_cast<int64_t>(random() % (rows - 200));
        digested.read({begin, begin + static_cast<int64_t>(random() % 200)}, out.data(), 1 + turn % 2);
    }
    digested.read({0, rows}, out.data(), 1);
    EXPECT_TRUE(out == bytes);
    for (int64_t block = 0; block < 3; ++block)
        EXPECT_EQ(digested.block(block).digest, digested.read_digest(block, 1));
}

}  // namespace
}  // namespace knn::test
