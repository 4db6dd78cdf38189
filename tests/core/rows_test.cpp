// Stored types, row ranges, validation and the frame.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/frame.hpp"
#include "core/validate.hpp"
#include "tests/support/probe_source.hpp"
#include "tests/support/table.hpp"

namespace knn::test {
namespace {

/// IEEE 754's definition.
double float16_value(int bits) {
    const int exponent = bits / 1024 % 32;
    const int fraction = bits % 1024;
    double magnitude = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits >= 32768 ? -magnitude : magnitude;
}

TEST(Widen, EveryFloat16) {
    std::vector<uint16_t> stored(65536);
    std::iota(stored.begin(), stored.end(), 0);
    std::vector<double> doubles(stored.size());
    std::vector<float> floats(stored.size());
    widen(std::as_bytes(std::span(stored)).data(), ElementType::float16, doubles);
    widen(std::as_bytes(std::span(stored)).data(), ElementType::float16, floats);
    for (const uint16_t bits : stored) {
        const double expected = float16_value(bits);
        if (std::isnan(expected)) {
            ASSERT_TRUE(std::isnan(doubles[bits]) && std::isnan(floats[bits])) << bits;
            continue;
        }
        ASSERT_EQ(doubles[bits], expected) << bits;
        ASSERT_EQ(floats[bits], expected) << bits;
        ASSERT_EQ(to_float16(doubles[bits]), bits);
    }
}

TEST(Widen, TheExtremesOfEachTypeAtAnOddAddress) {
    const auto check = [](ElementType type, const std::vector<double>& values) {
        const Table table(type, {values});
        std::vector<std::byte> shifted(1 + table.view().bytes());
        std::copy_n(table.view().data, table.view().bytes(), &shifted[1]);
        std::vector<double> widened(values.size());
        widen(&shifted[1], type, widened);
        EXPECT_EQ(widened, values) << element_name(type);
    };
    check(ElementType::uint8, {0, 128, 255});
    check(ElementType::int8, {-128, -1, 127});
    check(ElementType::uint16, {0, 32768, 65535});
    check(ElementType::int16, {-32768, -1, 32767});
    check(ElementType::float16, {-65504, 0x1p-24});
    check(ElementType::float32, {-0x1.fffffep127, 0x1p-149});
    check(ElementType::float64, {-1e308, 5e-324, 0.1});
}

TEST(CommonType, HoldsBothTypes) {
    EXPECT_EQ(common_type(ElementType::uint8, ElementType::uint8), ElementType::uint8);
    EXPECT_EQ(common_type(ElementType::uint8, ElementType::int8), ElementType::float32);
    EXPECT_EQ(common_type(ElementType::float16, ElementType::int16), ElementType::float32);
    EXPECT_EQ(common_type(ElementType::uint8, ElementType::float64), ElementType::float64);
}

TEST(EvenPart, TheFirstPartsTakeTheRemainder) {
    EXPECT_EQ(even_part({10, 18}, 3, 0), (RowRange{10, 13}));
    EXPECT_EQ(even_part({10, 18}, 3, 1), (RowRange{13, 16}));
    EXPECT_EQ(even_part({10, 18}, 3, 2), (RowRange{16, 18}));
    EXPECT_EQ(even_part({0, 1}, 3, 2), (RowRange{1, 1}));
    EXPECT_EQ(even_part({0, INT64_MAX}, 1000, 999).end, INT64_MAX);
}

TEST(Metrics, HammingTakesOnlyUnsignedBytes) {
    EXPECT_NO_THROW(check_element_types(Metric::hamming, ElementType::uint8, ElementType::uint8));
    for (const ElementType type : all_element_types) {
        EXPECT_NO_THROW(check_element_types(Metric::manhattan, type, type));
        if (type == ElementType::uint8) continue;
        EXPECT_THROW(check_element_types(Metric::hamming, type, ElementType::uint8), InputError);
        EXPECT_THROW(check_element_types(Metric::hamming, ElementType::uint8, type), InputError);
    }
}

TEST(Metrics, AreKnownByName) {
    for (const Metric metric : all_metrics) EXPECT_EQ(parse_metric(metric_name(metric)), metric);
    EXPECT_EQ(parse_metric("inner-product"), Metric::inner_product);
    EXPECT_THROW(parse_metric("l2"), InputError);
}

TEST(Validation, KnowsWhichRowsHaveADistance) {
    const auto valid = [](Metric metric, double value) {
        return is_valid_row(metric, std::array{0.0, value});
    };
    for (const Metric metric : all_metrics) {
        EXPECT_TRUE(valid(metric, -max_magnitude));
        EXPECT_TRUE(valid(metric, 5e-324));
        EXPECT_FALSE(valid(metric, std::nextafter(max_magnitude, INFINITY)));
        EXPECT_FALSE(valid(metric, -INFINITY));
        EXPECT_FALSE(valid(metric, NAN));
        EXPECT_EQ(valid(metric, -0.0), metric != Metric::cosine);
    }
}

TEST(Validation, MessagesNameThePlaceTheFaultAndTheRemedy) {
    const Table table = rows({{1, NAN}, {-INFINITY, 1}, {1, -2e150}, {0, 0}, {1, 2}});
    const test::ProbeSource source(table.view());
    const auto message = [&](int64_t row) -> std::string {
        const InputError error = explain_invalid_row(Metric::cosine, source, row);
        EXPECT_EQ(error.code(), ExitCode::bad_input);
        return error.what();
    };
    EXPECT_EQ(
        message(0),
        "row 0 holds NaN in column 1. Leave such rows out with --skip-invalid, or give it a finite value.");
    EXPECT_EQ(message(1),
              "row 1 holds infinity in column 0. Leave such rows out with --skip-invalid, or give it a "
              "finite value.");
    EXPECT_EQ(message(2),
              "row 2 holds -2e+150 in column 1, and the largest magnitude is 1e+150. Rescale the data.");
    EXPECT_EQ(message(3),
              "row 3 is a zero vector, which has no cosine. Leave such rows out with --skip-invalid, or use "
              "another --metric.");
    EXPECT_EQ(message(4), "row 4 changed during the search. Run it again once the file is whole.");
}

TEST(Frame, OutliersAndInvalidRowsDoNotMoveIt) {
    const Table sample = rows({{97, 5}, {100, 2}, {1e100, 8}, {NAN, 0}, {103, 5}, {98, 6}, {INFINITY, 0}});
    const Frame frame = choose_frame(Metric::euclidean, sample.view());
    EXPECT_EQ(frame.centre, (std::vector<double>{100, 5}));
    EXPECT_EQ(frame.scale, 0.25);
}

TEST(Frame, OnlyTightClustersOfDistinctRowsGetLocalCentres) {
    const Table sample = rows({{100, 1},
                               {100, 2},
                               {0, 50},
                               {0, 50},
                               {100, 3},
                               {0, 50},
                               {0, 50},
                               {NAN, 0},
                               {-80, 0},
                               {-80, 1},
                               {1, 0},
                               {2, 0},
                               {3, 0},
                               {4, 0},
                               {100, 4}});
    EXPECT_EQ(choose_local_centres(Metric::euclidean, sample.view(), {{0, 0}, 0.5}, 0.01),
              (std::vector<double>{100, 4}));
}

TEST(Frame, CosineCentresUnitVectors) {
    const Table sample = rows({{30, 40}, {0, 0}, {0, 9}, {2, 0}});
    EXPECT_EQ(choose_frame(Metric::cosine, sample.view()).centre, (std::vector<double>{0.6, 0.8}));
}

TEST(Frame, ASampleWithoutSpreadGivesScaleOne) {
    const Table sample = rows({{7, 8}, {7, 8}});
    const Frame none = choose_frame(Metric::euclidean, sample.view().slice({0, 0}));
    EXPECT_EQ(none.centre, (std::vector<double>{0, 0}));
    EXPECT_EQ(none.scale, 1);
    EXPECT_EQ(choose_frame(Metric::euclidean, sample.view()).scale, 1);
}

TEST(Frame, TheScaleStaysInItsRange) {
    EXPECT_EQ(choose_frame(Metric::euclidean, rows({{0}, {5e-324}}).view()).scale, 0x1p900);
    EXPECT_EQ(choose_frame(Metric::euclidean, rows({{-1e150}, {1e150}}).view()).scale, 0x1p-500);
}

}  // namespace
}  // namespace knn::test
