#include "cluster/work.hpp"

#include <gtest/gtest.h>

#include <algorithm>

#include "cluster/tournament/draw.hpp"
#include "tests/support/data.hpp"

namespace knn::test {
namespace {

using Ranges = std::vector<RowRange>;

Plan plan_for(RowRange train, int ranks, int64_t rounds) {
    Plan plan{.rounds = rounds};
    for (int rank = 0; rank < ranks; ++rank)
        plan.ranks.push_back({Holding{.part = even_part(train, ranks, rank)}});
    return plan;
}

TEST(Work, JoinsRangesThatTouch) {
    EXPECT_EQ(joined({{7, 9}, {4, 4}, {0, 2}, {9, 10}, {2, 3}}), (Ranges{{0, 3}, {7, 10}}));
}

TEST(Work, LosesWhatIsDoneAndKeepsTheRest) {
    const std::vector<WorkItem> work{{{0, 10}, {{5, 9}}, true}, {{10, 30}, {{0, 9}}}};
    EXPECT_EQ(pairs_left(work), 10 * 4 + 20 * 9);
    EXPECT_EQ(work_after(work, {0, 0}, {}), work);
    EXPECT_EQ(work_after(work, {2, 4}, {{8, 9}}),
              (std::vector<WorkItem>{{{2, 4}, {{8, 9}}, true}, {{4, 10}, {{5, 9}}, true}, work[1]}));
    EXPECT_EQ(work_after(work, {10, 15}, {}), (std::vector<WorkItem>{{{15, 30}, {{0, 9}}}}));
    EXPECT_TRUE(work_after(work, {20, 30}, {}).empty());
}

TEST(Work, RunsCoverWhatIsLeftOnce) {
    Random random(1);
    for (int i = 0; i < 2000; ++i) {
        const int64_t begin = random.below(20);
        const RowRange train{begin, begin + 1 + random.below(60)};
        Ranges left{{train.end - 1, train.end}};
        for (int64_t row = train.begin; row < train.end - 1; ++row) {
            if (random.below(4) > 0) left.push_back({row, row + 1});
        }
        const WorkItem item{{0, 1}, joined(left), true};
        const int ranks = 1 + static_cast<int>(random.below(9));
        Plan plan = plan_for(train, ranks, 1 + random.below(5));
        plan.scattered = random.below(2) == 0;
        plan.ranks.back().cached = random.below(2) == 0;

        Ranges all;
        for (int rank = 0; rank < ranks; ++rank) {
            const RowRange part = plan.ranks[rank].part;
            int64_t rows = 0;
            for (const RowRange& run : runs_of(item, plan, rank)) {
                ASSERT_FALSE(run.empty() || part.empty());
                ASSERT_TRUE(!plan.ranks[rank].cached || (run.begin >= part.begin && run.end <= part.end));
                rows += run.size();
                all.push_back(run);
            }
            if (plan.scattered && !plan.ranks.back().cached) {
                ASSERT_EQ(rows, even_part({0, std::ssize(left)}, ranks, rank).size());
            }
        }
        ASSERT_EQ(joined(all), item.rows_left);
    }
}

TEST(Draw, TwoBlocksMeetOnceAndTheWorkLeftNamesTheMatchesPlayed) {
    for (const int64_t order : {2, 3, 7}) {
        const int64_t rows = order * order + 5;
        const Draw draw({10, 10 + rows}, order);
        std::vector<int> meetings(rows * rows);
        for (int64_t match = 0; match < draw.matches(); ++match) {
            EXPECT_EQ(draw.played_before(draw.work_after(match)), match);
            EXPECT_EQ(pairs_left(draw.work_after(match)), std::ranges::count(meetings, 0));
            EXPECT_EQ(draw.work_after(match).front().queries.begin, draw.finished_rows(match));
            for (const RowRange own : draw.blocks_of(match)) {
                for (const RowRange other : draw.blocks_of(match)) {
                    if (own == other && !draw.is_first_of_its_blocks(match)) continue;
                    for (int64_t pair = 0; pair < own.size() * other.size(); ++pair)
                        ++meetings[(own.begin + pair / other.size()) * rows + other.begin +
                                   pair % other.size()];
                }
            }
        }
        EXPECT_EQ(std::ranges::count(meetings, 1), rows * rows);
        EXPECT_TRUE(draw.work_after(draw.matches()).empty());
        EXPECT_FALSE(draw.played_before(std::vector<WorkItem>{{{1, rows}, {{10, 10 + rows}}}}));
    }
}

}  // namespace
}  // namespace knn::test
