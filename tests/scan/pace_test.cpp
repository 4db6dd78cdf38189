#include "scan/filter/pace.hpp"

#include <gtest/gtest.h>

#include <set>

#include "backends/opencl/launch_sizer.hpp"

namespace knn::device {
namespace {

TEST(TileOrder, VisitsEveryTileOnceHoweverItIsDivided) {
    for (int count = 1; count <= 300; ++count) {
        const TileSet tiles = tiles_of(int64_t{7} * tile_rows, int64_t{count} * tile_rows);
        std::multiset<int> seen;
        const int parts = std::min(count, 1 + count % 11);
        for (int index = 0; index < parts; ++index) {
            const TileSet part = tiles.part(parts, index);
            for (int i = 0, tile = part[0]; i < part.count; ++i, tile = tiles.after(tile)) {
                ASSERT_EQ(tile, part[i]);
                seen.insert(tile);
            }
        }
        ASSERT_EQ(std::ssize(seen), count);
        for (int tile = 7; tile < 7 + count; ++tile) ASSERT_EQ(seen.count(tile), 1U);
    }
}

TEST(TileOrder, AShortStretchSamplesTheWholeSpan) {
    const TileSet stretch = tiles_of(0, int64_t{4000} * tile_rows).slice(123, 30);
    std::set<int> tenths;
    for (int i = 0; i < stretch.count; ++i) tenths.insert(stretch[i] / 400);
    EXPECT_EQ(tenths.size(), 10U);
}

TEST(Pace, StartsWithWhatCannotOverflowThenGrowsGeometrically) {
    Pace pace(10, 512);
    std::vector<int64_t> stages;
    for (int i = 0; i < 5; ++i) {
        stages.push_back(pace.next_tiles());
        pace.record(static_cast<int>(stages.back()), i == 0 ? 256 : 20);
    }
    EXPECT_EQ(stages, (std::vector<int64_t>{1, 2, 6, 18, 54}));
}

TEST(Pace, ShrinksWhileListsFillButNotBelowADenseStage) {
    Pace pace(10, 512);
    pace.record(3000, 512);
    EXPECT_EQ(pace.next_tiles(), 1000);
    for (int i = 0; i < 10; ++i) pace.record(static_cast<int>(pace.next_tiles()), 512);
    EXPECT_EQ(pace.next_tiles(), pace.dense_tiles());
}

TEST(LaunchSizer, FindsAnyDevicesRateWithoutALongLaunch) {
    for (const double rate : {5e9, 1e11, 3e13}) {
        opencl::LaunchSizer sizer(1e8);
        double seconds = 0;
        for (int launch = 0; launch < 12; ++launch) {
            seconds = 1e-5 + sizer.work() / rate;
            ASSERT_LT(seconds, 0.026);
            sizer.record(sizer.work(), seconds);
        }
        EXPECT_GT(seconds, 0.024);
    }
}

TEST(LaunchSizer, GrowsEvenIfOtherLimitsKeepLaunchesBelowIt) {
    opencl::LaunchSizer sizer(1e8);
    for (int launch = 0; launch < 20; ++launch)
        sizer.record(sizer.work() / 100, 1e-5 + sizer.work() / 100 / 3e13);
    EXPECT_GT(sizer.work(), 0.02 * 3e13);
    EXPECT_LT(sizer.work(), 0.025 * 3e13);
}

TEST(LaunchSizer, ShrinksAtOnceAfterALongLaunchButNotAfterASmallOne) {
    opencl::LaunchSizer sizer(1e8);
    sizer.record(1e3, 0.001);
    EXPECT_EQ(sizer.work(), 1e8);
    sizer.record(1e8, 0.25);
    EXPECT_DOUBLE_EQ(sizer.work(), 1e7);
}

}  // namespace
}  // namespace knn::device
