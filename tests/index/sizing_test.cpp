#include "index/sizing.hpp"

#include <gtest/gtest.h>

#include "core/units.hpp"

namespace knn::test {
namespace {

TEST(Sizing, AWiderRingCostsNoPassOverTheRows) {
    constexpr int64_t rows = 10'000'000;
    const Footprint footprint{.device_bytes_per_query = 7000,
                              .device_bytes_per_row = 600,
                              .device_row_multiple = 256,
                              .preferred_chunk_rows = 80'000};
    const Sizing sizing(footprint, {{Metric::euclidean, 10}, 96},
                        {.memory_bytes = 8 * gibibyte, .device_bytes = gibibyte}, {});
    const Holding narrow = sizing.holding(rows, rows, false, true);
    ASSERT_FALSE(narrow.sizes.resident);
    for (int64_t queries = 1; queries < rows; queries += queries / 3 + 1) {
        const Holding wide = sizing.with_wider_ring(narrow, queries);
        EXPECT_EQ(sizing.batch_rows(wide, queries), sizing.batch_rows(narrow, queries)) << queries;
        EXPECT_EQ(wide.sizes.device_rows % 256, 0);
        EXPECT_LE(wide.sizes.device_rows * 600, gibibyte * 0.51);
        EXPECT_GE(wide.sizes.device_rows, narrow.sizes.device_rows * (queries < 50'000 ? 3 : 1));
    }
}

}  // namespace
}  // namespace knn::test
