#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>

#include "core/merge.hpp"
#include "tests/core/rounded_rows.hpp"
#include "tests/support/data.hpp"

namespace knn::test {
namespace {

/// The ends and the middle of the error model.
constexpr std::array pushes{-1.0, 0.0, 1.0};

template <typename Integer>
Integer pick(Integer begin, Integer end) {
    return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(begin, end));
}

/// Each of RapidCheck's cases tries every filter on several scenes.
void for_all_scenes(const std::function<void(const Scene&)>& check) {
    EXPECT_TRUE(rc::check([&] {
        const int64_t columns = *rc::gen::element(1, 1, 2, 3, 7, 16, 33);
        Random seeds(pick<uint64_t>(0, UINT64_MAX));
        for (const ModelFilter filter : model_filters()) {
            for (int i = 0; i < 8; ++i) check(adversarial_scene(filter, columns, seeds.bits()));
        }
    }));
}

LevelBounds bounds_of(const Scene& scene, const ModelRow& row, float accumulator) {
    return score_bounds(scene.certificate, scene.query.rounded, row.rounded, accumulator);
}

/// With the row's own terms, or with the weakest among it and any other row.
bool is_cut(const Scene& scene, const ModelRow& row, float accumulator, float threshold) {
    const CutTerms query = query_cut_terms(scene.certificate, scene.query.rounded, threshold);
    const CutTerms own = train_cut_terms(scene.certificate, row.rounded);
    return std::ranges::any_of(scene.train, [&](const ModelRow& other) {
        return other.rounded.scale == row.rounded.scale &&
               accumulator <
                   cut(query, weakest_terms(train_cut_terms(scene.certificate, other.rounded), own));
    });
}

/// The sharpest valid threshold.
float least_float_at_least(long double level) {
    if (level > std::numeric_limits<float>::max()) return INFINITY;
    const auto nearest =
        static_cast<float>(std::max<long double>(level, std::numeric_limits<float>::lowest()));
    return nearest < level ? std::nextafter(nearest, INFINITY) : nearest;
}

template <typename T>
T kth(std::vector<T> values, size_t k) {
    std::ranges::sort(values);
    return values[k - 1];
}

TEST(Certificate, BoundsEncloseTheLevel) {
    for_all_scenes([](const Scene& scene) {
        for (const ModelRow& row : scene.train) {
            const double key = scene.key(row);
            const long double level = scene.level(key);
            RC_ASSERT(level_of_key(scene.certificate, scene.frame.scale, scene.map, key) >= level);
            for (const double push : pushes) {
                const LevelBounds bounds = bounds_of(scene, row, scene.accumulator(row, push));
                RC_ASSERT(bounds.lower <= level);
                RC_ASSERT(bounds.upper >= level);
            }
        }
    });
}

TEST(Certificate, TheCutKeepsAPairAtItsOwnLevel) {
    for_all_scenes([](const Scene& scene) {
        for (const ModelRow& row : scene.train) {
            const float accumulator = scene.accumulator(row, -1);
            RC_ASSERT_FALSE(
                is_cut(scene, row, accumulator, least_float_at_least(scene.level(scene.key(row)))));
            RC_ASSERT_FALSE(is_cut(scene, row, accumulator, INFINITY));
        }
    });
}

TEST(Certificate, NoTrueNeighborIsDropped) {
    for_all_scenes([](const Scene& scene) {
        // The worst case: a row looks near when it sets the threshold, and far when it is tested.
        std::vector<double> keys;
        std::vector<float> uppers;
        for (const ModelRow& row : scene.train) {
            keys.push_back(scene.key(row));
            uppers.push_back(bounds_of(scene, row, scene.accumulator(row, 1)).upper);
        }
        for (const size_t k : {1, 4}) {
            const double last_key = kth(keys, k);
            for (size_t i = 0; i < keys.size(); ++i) {
                if (keys[i] > last_key) continue;
                const float accumulator = scene.accumulator(scene.train[i], -1);
                for (const float threshold :
                     {kth(uppers, k),
                      level_of_key(scene.certificate, scene.frame.scale, scene.map, last_key)}) {
                    RC_ASSERT_FALSE(is_cut(scene, scene.train[i], accumulator, threshold));
                    RC_ASSERT_FALSE(bounds_of(scene, scene.train[i], accumulator).lower > threshold);
                }
            }
        }
    });
}

TEST(Certificate, DropsMostOfEasyData) {
    for (const ModelFilter filter : model_filters()) {
        const Scene scene = easy_scene(filter, 200, 32);
        std::vector<float> uppers;
        for (const ModelRow& row : scene.train)
            uppers.push_back(bounds_of(scene, row, scene.accumulator(row, 0)).upper);
        const float threshold = kth(uppers, 5);
        int kept_by_cut = 0;
        int kept_by_bounds = 0;
        for (const ModelRow& row : scene.train) {
            const float accumulator = scene.accumulator(row, 0);
            kept_by_cut += is_cut(scene, row, accumulator, threshold) ? 0 : 1;
            kept_by_bounds += bounds_of(scene, row, accumulator).lower > threshold ? 0 : 1;
        }
        EXPECT_LE(std::max(kept_by_cut, kept_by_bounds), filter.operand == Operand::int8 ? 15 : 7);
    }
}

TEST(Certificate, ABitCountKeepsItsTiesAndDropsTheNextCount) {
    const Certificate certificate{Metric::hamming, Score::negated_difference, 0};
    const RoundedRow row = row_of_bits();
    for (int64_t bits = 0; bits <= 8 * max_columns; bits += 1 + bits / 100) {
        const auto count = static_cast<float>(bits);
        const LevelBounds bounds = score_bounds(certificate, row, row, -count);
        EXPECT_LE(bounds.lower, count);
        EXPECT_GE(bounds.upper, count);
        const float threshold = level_of_key(certificate, 1, {}, count);
        const float least =
            cut(query_cut_terms(certificate, row, threshold), train_cut_terms(certificate, row));
        EXPECT_GE(-count, least);
        EXPECT_TRUE(bits > 100000 || -(count + 1) < least) << bits;
    }
}

TEST(Certificate, AnUnfilledListGivesNoThreshold) {
    for (const ModelFilter filter : model_filters()) {
        EXPECT_EQ(
            level_of_key({filter.metric, filter.score, 0}, 0x1p-600, {0x1p-499, -1e306}, no_neighbor().key),
            INFINITY);
    }
}

TEST(Certificate, FloatAboveIsNeverBelow) {
    EXPECT_TRUE(rc::check([] {
        const double fraction = static_cast<double>(pick<int64_t>(-(1LL << 53), 1LL << 53)) * 0x1p-53;
        for (int exponent = -1074; exponent < 1024; ++exponent) {
            RC_ASSERT(float_above(std::ldexp(fraction, exponent)) >= std::ldexp(fraction, exponent));
        }
    }));
    EXPECT_EQ(float_above(NAN), INFINITY);
}

TEST(Merge, KeepsTheFirstOfBothLists) {
    EXPECT_TRUE(rc::check([] {
        // Few keys make many ties.
        std::array<std::vector<Neighbor>, 2> lists;
        for (int64_t row = pick(0, 40); row > 0; --row) {
            lists.at(pick(0, 2)).push_back({static_cast<double>(pick(-2, 3)), row << 31U});
        }
        std::vector<Neighbor> expected;
        for (std::vector<Neighbor>& list : lists) {
            list.insert(list.end(), pick(0, 4), no_neighbor());
            std::sort(list.begin(), list.end());
            expected.insert(expected.end(), list.begin(), list.end());
        }
        std::sort(expected.begin(), expected.end());
        expected.resize(lists[0].size());
        merge_into(lists[0], lists[1]);
        RC_ASSERT(lists[0] == expected);
    }));
}

}  // namespace
}  // namespace knn::test
