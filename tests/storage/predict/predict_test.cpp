// The corners that the command line's tests cannot reach with small files.

#include <gtest/gtest.h>

#include <array>
#include <filesystem>

#include "core/error.hpp"
#include "storage/export/byte_store.hpp"
#include "storage/predict/vote.hpp"
#include "tests/support/data.hpp"

namespace knn::test {
namespace {

std::vector<double> weights_of(const std::vector<double>& distances) {
    std::vector<double> weights(distances.size());
    weigh_by_distance(distances, weights);
    return weights;
}

TEST(Vote, ADistanceWithoutAnInverseCountsAsZero) {
    EXPECT_EQ(weights_of({-0.0, 0, 5e-324, 1e-300}), (std::vector<double>{1, 1, 1, 0}));
}

TEST(Vote, ExtremeDistancesGiveAFiniteMean) {
    for (const double nearest : {0x1p-1023, 0x1p1000}) {
        std::array<double, 1> mean{};
        average(weights_of({nearest, nearest, 2 * nearest}), std::array{0x1p490, 0x1p490, 0x6p490}, mean);
        EXPECT_EQ(mean[0], 0x2p490);
    }
}

TEST(Vote, EqualWeightFromUnequalNeighborsIsATie) {
    for (const std::array<uint32_t, 3> classes : {std::array{2U, 1U, 1U}, std::array{1U, 2U, 2U}}) {
        std::array<double, 3> probabilities{9, 9, 9};
        std::array<Winner, 1> winner{};
        vote(weights_of({3, 6, 6}), classes, probabilities, winner);
        EXPECT_EQ(probabilities, (std::array{0.0, 0.5, 0.5}));
        EXPECT_EQ(winner[0].index, 1);
        EXPECT_EQ(winner[0].share, 0.5);
    }
}

class Stores : public testing::Test {
protected:
    void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
    void TearDown() override { std::filesystem::remove_all(folder_); }

    std::string folder_ = testing::TempDir() + "knn_predict.XXXXXX";
};

TEST_F(Stores, GiveTheSameRowsFromMemoryAndFromDisk) {
    constexpr int64_t first_row = int64_t{1} << 33;
    constexpr int64_t total_bytes = 3'300'000;
    Random random(1);
    std::vector<std::byte> bytes(total_bytes);
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random.bits());

    for (const int64_t row_bytes : {4, 24, 20'000, 1'100'000}) {
        const int64_t rows = total_bytes / row_bytes;
        for (const int64_t memory_bytes : {total_bytes, total_bytes - 1}) {
            ByteStore store(memory_bytes, folder_);
            store.append(std::span(bytes).first(row_bytes));
            store.append(std::span(bytes).subspan(row_bytes));
            EXPECT_TRUE(std::filesystem::is_empty(folder_));

            // From rows that lie far apart to rows that repeat and fill several reads.
            for (const int64_t count :
                 {int64_t{0}, std::min<int64_t>(rows, 30), std::min<int64_t>(2 * rows, 5000)}) {
                std::vector<int64_t> wanted{first_row + rows - 1, first_row};
                for (int64_t i = 0; i < count; ++i) wanted.push_back(first_row + random.below(rows));
                std::vector<std::byte> expected;
                for (const int64_t row : wanted) {
                    const auto begin = bytes.begin() + (row - first_row) * row_bytes;
                    expected.insert(expected.end(), begin, begin + row_bytes);
                }
                std::vector<std::byte> found(expected.size());
                store.gather_rows(wanted, first_row, found);
                EXPECT_TRUE(found == expected) << count << " rows of " << row_bytes << " bytes";
            }
        }
    }
}

TEST_F(Stores, NeedTheirFolderOnlyBeyondTheirMemory) {
    const std::string missing = folder_ + "/missing";
    ByteStore store(80, missing);
    EXPECT_NO_THROW(store.append(std::vector<std::byte>(80)));
    EXPECT_THROW(store.append(std::vector<std::byte>(1)), Error);
}

}  // namespace
}  // namespace knn::test
