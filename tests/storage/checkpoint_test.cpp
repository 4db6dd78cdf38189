#include "storage/checkpoint/checkpoint.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>

namespace knn::test {
namespace {

class CheckpointFile : public testing::Test {
protected:
    void TearDown() override { std::filesystem::remove(path); }

    [[nodiscard]] std::string content() const {
        std::ostringstream bytes;
        bytes << std::ifstream(path, std::ios::binary).rdbuf();
        return bytes.str();
    }

    /// The message with which these bytes are refused; empty if they are not.
    [[nodiscard]] std::string refusal_of(const std::string& bytes) const {
        std::ofstream(path, std::ios::binary) << bytes;
        try {
            const Checkpoint checkpoint(path);
            return "";
        } catch (const InputError& error) {
            return error.what();
        }
    }

    /// As two ranks write it.
    template <typename Value>
    std::unique_ptr<Checkpoint> write(const CheckpointHeader& header, const std::vector<Value>& values,
                                      const Checkpoint* earlier = nullptr) {
        const std::span bytes = std::as_bytes(std::span(values));
        const int64_t cut = std::ssize(bytes) / 3;
        CheckpointDraft draft(path, header, "");
        const CheckedBytes later =
            write_checked(WritableFile(draft.file().name()), draft.offset() + cut, bytes.subspan(cut));
        CheckedBytes all = write_checked(draft.file(), draft.offset(), bytes.first(cut));
        all.append(later);
        return draft.finish(all, earlier);
    }

    void expect_any_damage_is_noticed() const {
        const std::string whole = content();
        ASSERT_EQ(refusal_of(whole), "");
        EXPECT_NE(refusal_of(whole + '\0').find("damaged"), std::string::npos);
        for (size_t at = 0; at < whole.size(); ++at) {
            EXPECT_NE(refusal_of(whole.substr(0, at)).find("damaged"), std::string::npos) << at;
            for (const unsigned bit : {1U, 128U}) {
                std::string flipped = whole;
                flipped[at] = static_cast<char>(static_cast<unsigned char>(flipped[at]) ^ bit);
                const bool is_unknown_version = at / 8 == 1 && (at > 8 || bit > 1);
                EXPECT_NE(refusal_of(flipped).find(is_unknown_version ? "format version" : "damaged"),
                          std::string::npos)
                    << at;
            }
        }
    }

    const std::string path = testing::TempDir() + "knn_" + std::to_string(::getpid()) + ".checkpoint";
};

/// An item that has lists, and then one that has none.
CheckpointHeader header_of(int64_t k, RowRange begun) {
    CheckpointHeader header;
    header.fingerprint = "search";
    header.k = k;
    header.partial = {.starts = {100, 200}, .frame = "frame"};
    header.work.push_back({begun, {{5, 9}}, true});
    header.work.push_back({{begun.end, begun.end + 10}, {{0, 9}}});
    return header;
}

/// Entry i of query q has the key and row q + first + i * stride.
std::vector<Neighbor> lists_of(RowRange queries, int64_t k, int64_t first, int64_t stride) {
    std::vector<Neighbor> lists;
    for (int64_t query = queries.begin; query < queries.end; ++query) {
        for (int64_t i = 0; i < k; ++i) {
            const int64_t row = query + first + i * stride;
            lists.push_back({static_cast<double>(row), row});
        }
    }
    return lists;
}

TEST_F(CheckpointFile, IsReadBySliceAndCarriesListsOver) {
    // The larger lists straddle the pieces in which the file is read, and exceed them.
    for (const int64_t k : {1, 9'999, 70'001}) {
        const CheckpointHeader first = header_of(k, {10, 20});
        const std::unique_ptr<const Checkpoint> earlier = write(first, lists_of({10, 20}, k, 0, 2));
        CheckpointHeader second = first;
        second.work = {{{11, 13}, {{6, 7}, {8, 9}}, true}, {{13, 20}, {{5, 9}}, true}, first.work[1]};
        const std::unique_ptr<const Checkpoint> written =
            write(second, lists_of({11, 13}, k, 0, 2), earlier.get());
        const Checkpoint joined(written->file_name());

        const Checkpoint read(path);
        EXPECT_EQ(read.header().work, second.work);
        EXPECT_EQ(read.header().partial.frame, "frame");
        for (const Checkpoint* checkpoint : {earlier.get(), written.get(), &joined, &read}) {
            for (const RowRange queries : {RowRange{12, 13}, RowRange{13, 20}, RowRange{17, 19}}) {
                std::vector<Neighbor> lists = lists_of(queries, k, 1, 2);
                checkpoint->merge_stored(queries, lists);
                EXPECT_TRUE(lists == lists_of(queries, k, 0, 1)) << k;
                std::vector<Neighbor> limits(queries.size());
                checkpoint->read_limits(queries, limits);
                EXPECT_TRUE(limits == lists_of(queries, 1, 2 * (k - 1), 0)) << k;
            }
        }
    }
}

TEST_F(CheckpointFile, NoFlippedBitOrOtherLengthGoesUnnoticed) {
    write(header_of(2, {1, 3}), lists_of({1, 3}, 2, 0, 1));
    expect_any_damage_is_noticed();
}

TEST_F(CheckpointFile, HoldsAFrontAndParents) {
    const Front front{1, 2, 3, 4, 5, {0.5, 6}};
    const std::vector<int64_t> parents{0, 0, 2, 1};
    write({.partial = {.starts = {100}}, .front = front, .parents = 4}, parents);
    const Checkpoint read(path);
    EXPECT_EQ(read.header().front, front);
    std::vector<int64_t> found(parents.size());
    read.read_parents(0, found);
    EXPECT_EQ(found, parents);
    expect_any_damage_is_noticed();
}

}  // namespace
}  // namespace knn::test
