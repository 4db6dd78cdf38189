#include "core/encoding.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace knn::encoding_test {

struct Record {
    bool flag = false;
    int64_t number = 0;
    std::vector<std::string> texts;

    bool operator==(const Record&) const = default;
};

auto encoded_members(Record& record) {
    return std::tie(record.flag, record.number, record.texts);
}

// Checkpoints hold such bytes, so they must never change.
TEST(Encoding, HasFixedBytes) {
    using namespace std::string_literals;
    EXPECT_EQ(encode(Record{true, -2, {"ab"}}, int16_t{0x0403}),
              "\1"
              "\xfe\xff\xff\xff\xff\xff\xff\xff"
              "\1\0\0\0\0\0\0\0"
              "\2\0\0\0\0\0\0\0"
              "ab"
              "\3\4"s);
}

TEST(Encoding, GivesTheValuesBackAndRefusesFewerBytes) {
    const std::vector<Record> records{{true, INT64_MIN, {"", std::string("a\0 \"b", 5)}}, {}};
    const std::string bytes = encode(records);
    Decoder decoder(bytes);
    EXPECT_EQ(decoder.next<std::vector<Record>>(), records);
    EXPECT_TRUE(decoder.at_end());
    for (size_t size = 0; size < bytes.size(); ++size)
        EXPECT_THROW(decode<std::vector<Record>>(bytes.substr(0, size)), EncodingError) << size;
}

TEST(Encoding, AFalseLengthAllocatesNothing) {
    for (const int64_t length : {int64_t{-1}, INT64_MAX, int64_t{1} << 40})
        EXPECT_THROW(decode<std::vector<Record>>(encode(length, Record{})), EncodingError);
}

}  // namespace knn::encoding_test
