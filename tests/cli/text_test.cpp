#include <gtest/gtest.h>

#include <vector>

#include "cli/progress.hpp"
#include "cli/values.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn::cli {
namespace {

TEST(Values, SizesArePowersOf1024) {
    EXPECT_EQ(parse_size("--memory", "4096"), 4096);
    EXPECT_EQ(parse_size("--memory", "64k"), 64 * kibibyte);
    EXPECT_EQ(parse_size("--memory", "512M"), 512 * mebibyte);
    EXPECT_EQ(parse_size("--memory", "1.5G"), 1536 * mebibyte);
    EXPECT_EQ(parse_size("--memory", "8 GiB"), 8 * gibibyte);
    EXPECT_EQ(parse_size("--memory", "2TB"), 2048 * gibibyte);
    for (const char* text : {"", "G", "0", "-1G", "8X", "8GG", "8GXIB", "nan", "inf", "1e3", "9999999T"}) {
        EXPECT_THROW(parse_size("--memory", text), InputError) << text;
    }
}

TEST(Values, IntegersAreDecimalAndInRange) {
    EXPECT_EQ(parse_integer("-k", "010", {}), 10);
    EXPECT_EQ(parse_integer("-k", "5_000_000_000", {}), 5'000'000'000);
    EXPECT_EQ(parse_integer("-k", "0", {0, 0}), 0);
    for (const char* text : {"", "0", "-3", "0x10", "2.5", "7 ", "101", "99999999999999999999"}) {
        EXPECT_THROW(parse_integer("-k", text, {1, 100}), InputError) << text;
    }
}

TEST(Values, LengthsAreFiniteAndNotNegative) {
    EXPECT_EQ(parse_lengths("--box", "0.1"), std::vector{0.1});
    EXPECT_EQ(parse_lengths("--box", "1_000,0, 2.5e-3,1e150"), (std::vector<double>{1000, 0, 2.5e-3, 1e150}));
    for (const char* text :
         {"", ",", "1,", ",1", "1,,2", "-1", "-0", "nan", "inf", "1e151", "1e-999", "1 2", "1x2"}) {
        EXPECT_THROW(parse_lengths("--box", text), InputError) << text;
    }
}

TEST(Values, AreShownForPeople) {
    EXPECT_EQ(describe_box({}), "");
    EXPECT_EQ(describe_box(std::vector<double>{100, 0, 2.5}), ", in a periodic box of 100 x open x 2.5");
    EXPECT_TRUE(
        describe_box(std::vector(1000, 1.0)).ends_with("of 1 x 1 x 1 x 1 x 1 x 1 x 1 x 1 x 1 x 1 x ..."));
    EXPECT_EQ(format_count(999), "999");
    EXPECT_EQ(format_count(1'234'567), "1,234,567");
    EXPECT_EQ(count_of(1, "query", "queries"), "1 query");
    EXPECT_EQ(count_of(0, "row"), "0 rows");
    EXPECT_EQ(format_duration(59.7), "1 min 00 s");
    EXPECT_EQ(format_duration(7830), "2 h 10 min");
    EXPECT_EQ(format_rate(4.5e9), "4.5 G");
}

TEST(Progress, ABarShowsRateAndTimeLeftAndIsNotRedrawnAtOnce) {
    ProgressMeter meter(ProgressStyle::bar, "pairs");
    EXPECT_EQ(meter.update(0, 8e6, 0), "\r[........................] 0%\033[K");
    EXPECT_EQ(meter.update(1e3, 8e6, 0.01), "");
    EXPECT_EQ(meter.update(2e6, 8e6, 20),
              "\r[######..................] 25%, 100.0 k pairs/s, 1 min 00 s left\033[K");
}

TEST(Progress, ALogGetsPlainLinesThatThinOut) {
    ProgressMeter meter(ProgressStyle::log, "rows");
    std::vector<int> times;
    for (int second = 0; second <= 1000; ++second) {
        const std::string line = meter.update(second, 1000, second);
        if (!line.empty()) times.push_back(second);
        if (second == 20) {
            EXPECT_EQ(line, "After 20 s: 2%, 1 rows/s, 16 min 20 s left\n");
        }
    }
    EXPECT_EQ(times, (std::vector{10, 20, 40, 80, 160, 320, 620, 920}));
}

TEST(Progress, NothingIsShownWhenQuietOrWithoutWork) {
    EXPECT_EQ(ProgressMeter(ProgressStyle::none, "rows").update(1, 2, 60), "");
    EXPECT_EQ(ProgressMeter(ProgressStyle::bar, "rows").update(0, 0, 60), "");
}

}  // namespace
}  // namespace knn::cli
