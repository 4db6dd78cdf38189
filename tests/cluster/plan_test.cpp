#include "cluster/plan.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <sstream>
#include <utility>

#include "cluster/steps.hpp"
#include "core/error.hpp"
#include "core/units.hpp"

namespace knn {
namespace {

constexpr int64_t wave_rows = 132L * 128 * 12;

RankResources gpu(int64_t device_bytes, int64_t memory_bytes = 64 * gibibyte) {
    return {{16, memory_bytes, device_bytes},
            Offer{{2e-8, 5e-8, 1e-12}, {0, 0, 0, 0, 64 * mebibyte, 2000, 800, 256, 65536, wave_rows}}};
}

RankResources cpu(int64_t memory_bytes) {
    return {{4, memory_bytes}, Offer{{5e-8, 2e-6, 8e-10}, {mebibyte, 200, 160, 0, 0, 0, 0, 1, 8192, 16384}}};
}

/// Its trees take 100 bytes a row, and beat its filter from a few thousand rows on.
RankResources cpu_with_trees(int64_t memory_bytes) {
    RankResources rank = cpu(memory_bytes);
    rank.tree = {{1e-7, 2e-6, 1e-7, 0.2}, {2 * mebibyte, 50, 0, 100, 0, 0, 0, 16, 8192, 1'000'000}};
    return rank;
}

/// 128 columns of float32, under the training split.
PlanRequest request(int64_t train_rows, int64_t query_rows, std::vector<RankResources> ranks,
                    int64_t k = 10) {
    return {{{.k = k}, 128}, train_rows, query_rows, {.split = Split::train}, std::move(ranks)};
}

/// From 1 to 2^bits, with every order of magnitude equally likely.
int64_t any_size(int bits) {
    const int64_t top = int64_t{1} << *rc::gen::resize(100, rc::gen::inRange(0, bits + 1));
    return top - *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, (top + 1) / 2));
}

bool one_in(int n) {
    return *rc::gen::resize(100, rc::gen::inRange(0, n)) == 0;
}

Offer any_offer(Method method) {
    const auto any_seconds = [] { return 1e-13 * static_cast<double>(any_size(20)); };
    Offer offer{{any_seconds(), any_seconds(), any_seconds(), method == Method::tree ? 0.25 : 1},
                {any_size(20), any_size(12), any_size(12), 0, 0, 0, 0, 1, any_size(20), any_size(20)}};
    const bool has_device = !one_in(3);
    if (has_device) {
        offer.footprint.device_fixed_bytes = any_size(20);
        offer.footprint.device_bytes_per_query = any_size(16);
        offer.footprint.device_bytes_per_row = any_size(12);
    }
    if (method == Method::tree && (!has_device || one_in(2)))
        offer.footprint.host_bytes_per_row = any_size(10);
    if (method == Method::tree || has_device) offer.footprint.device_row_multiple = any_size(8);
    return offer;
}

RankResources any_rank() {
    RankResources rank{{static_cast<int>(any_size(7)), any_size(30) << 10, any_size(27) << 10},
                       any_offer(Method::filter),
                       any_offer(Method::tree)};
    const int64_t thread_bytes = any_size(20) - 1;
    for (size_t i = 0; i < rank.scratch_bytes.size(); ++i)
        rank.scratch_bytes.at(i) = thread_bytes * rank.reader_threads(i);
    return rank;
}

PlanRequest any_request() {
    PlanRequest asked{.train_rows = any_size(36), .query_rows = any_size(32) - 1};
    asked.shape = {{.k = std::min(any_size(one_in(8) ? 36 : 10), asked.train_rows)},
                   any_size(12),
                   ElementType::int16,
                   ElementType::float64};
    if (one_in(4)) asked.overrides.chunk_rows = any_size(16);
    if (one_in(4)) asked.overrides.batch_rows = any_size(20);
    if (one_in(4)) asked.overrides.round_rows = any_size(30);
    if (one_in(2)) asked.overrides.method = one_in(2) ? Method::filter : Method::tree;
    if (one_in(2)) asked.overrides.split = one_in(2) ? Split::train : Split::queries;
    if (one_in(4)) asked.overrides.pilot = true;
    const bool are_alike = one_in(2);
    asked.ranks.assign(any_size(3), any_rank());
    for (RankResources& rank : asked.ranks) rank = are_alike ? rank : any_rank();
    return asked;
}

/// Follows the advice of each refusal, which takes at most one for each kind of memory.
Plan plan_as_advised(PlanRequest& asked) {
    for (int refusals = 0;; ++refusals) {
        try {
            return make_plan(asked);
        } catch (const InputError& error) {
            RC_ASSERT(refusals < 2);
            const std::string message = error.what();
            std::istringstream advice(message.substr(message.find("works is ") + 9));
            std::string option;
            int64_t amount = 0;
            char unit = 0;
            advice >> option >> amount >> unit;
            const int64_t unit_bytes = unit == 'K' ? kibibyte : mebibyte;
            const auto budget = option == "--memory" ? &Budget::memory_bytes : &Budget::device_bytes;
            const auto raised = [&](int64_t units) {
                PlanRequest next = asked;
                for (RankResources& rank : next.ranks)
                    rank.budget.*budget = std::max(rank.budget.*budget, units * unit_bytes);
                return next;
            };
            RC_ASSERT_THROWS_AS(make_plan(raised(amount - 1)), InputError);
            asked = raised(amount);
        }
    }
}

void check_rank(const PlanRequest& asked, const Plan& plan, const RankResources& rank, const RankPlan& own) {
    const Footprint& needs = rank.offer(plan.shape.method).value().footprint;
    const Sizes& sizes = own.sizes;
    RC_ASSERT(sizes.batch_rows >= own.portion.of({0, plan.batch_rows}).size() &&
              sizes.batch_rows <= plan.batch_rows);
    RC_ASSERT(sizes.chunk_rows >= 1 && sizes.chunk_rows <= std::max<int64_t>(own.part.size(), 1));
    RC_ASSERT(own.part.empty() || own.cached || own.ring_chunks >= 1);
    RC_ASSERT(own.sample_rows <= own.part.size());
    RC_ASSERT(own.reader_threads >= 1 && own.reader_threads <= rank.budget.threads);
    if (asked.overrides.chunk_rows && !own.part.empty()) {
        RC_ASSERT(sizes.chunk_rows == std::min(asked.overrides.chunk_rows.value_or(0), own.part.size()));
    }

    // The tests of the search show that it allocates no more than memory_bytes.
    const int64_t held_rows = own.cached ? own.part.size() : own.ring_chunks * sizes.chunk_rows;
    const int64_t least_bytes =
        needs.host_fixed_bytes + rank.scratch_bytes.back() * own.reader_threads +
        (held_rows + own.sample_rows) * asked.shape.columns * 2 +
        sizes.chunk_rows * needs.host_bytes_per_chunk_row + sizes.device_rows * needs.host_bytes_per_row +
        sizes.batch_rows *
            (asked.shape.columns * 8 + asked.shape.question.k * 16 + needs.host_bytes_per_query);
    RC_ASSERT(static_cast<double>(least_bytes) <= static_cast<double>(own.memory_bytes) * (1 + 0x1p-50));
    RC_ASSERT(own.memory_bytes <= rank.budget.memory_bytes);

    if (needs.device_bytes_per_row == 0 && needs.host_bytes_per_row == 0) {
        RC_ASSERT(!sizes.resident && sizes.device_rows == 0 && own.device_bytes == 0);
        return;
    }
    RC_ASSERT(own.device_bytes == needs.device_fixed_bytes + sizes.batch_rows * needs.device_bytes_per_query +
                                      sizes.device_rows * needs.device_bytes_per_row);
    RC_ASSERT(own.device_bytes <= rank.budget.device_bytes);
    const int64_t multiple = needs.device_row_multiple;
    RC_ASSERT(sizes.device_rows % multiple == 0 && sizes.device_rows >= 2 * multiple);
    if (plan.rounds.count() > 1000) return;
    int64_t padded_rows = 0;
    for (int64_t round = 0; round < plan.rounds.count(); ++round) {
        padded_rows += round_up(plan.rounds.run(own.part, round).size(), multiple);
    }
    RC_ASSERT(sizes.resident == (padded_rows <= sizes.device_rows));
    RC_ASSERT(sizes.device_rows <= std::max(padded_rows, 2 * multiple));
}

void check_any_plan() {
    PlanRequest asked = any_request();
    // Beyond this no budget can be written down.
    RC_PRE(static_cast<double>(asked.shape.question.k) *
               static_cast<double>(asked.overrides.batch_rows.value_or(1)) <
           0x1p44);
    const Plan plan = plan_as_advised(asked);
    RC_ASSERT(plan.batch_rows >= 1 && plan.batch_rows <= std::max<int64_t>(asked.query_rows, 1));
    RC_ASSERT(plan.batches == divide_up(asked.query_rows, plan.batch_rows));
    if (asked.overrides.batch_rows && asked.query_rows > 0) {
        RC_ASSERT(plan.batch_rows == std::min(asked.overrides.batch_rows.value_or(0), asked.query_rows));
    }
    // What is divided is covered once, and what is not is whole on every rank that has any work.
    const RowRange rows{0, asked.train_rows};
    const RowRange batch{0, plan.batch_rows};
    const bool divides_rows = plan.split == Split::train;
    int64_t next = 0;
    for (size_t rank = 0; rank < asked.ranks.size(); ++rank) {
        const RankPlan& own = plan.ranks.at(rank);
        const RowRange portion = own.portion.of(batch);
        const RowRange share = divides_rows ? own.part : portion;
        RC_ASSERT(share.begin == std::exchange(next, share.end));
        RC_ASSERT((divides_rows ? portion == batch : own.portion.size() == 0 || own.part == rows));
        RC_ASSERT(divide_up(own.part.size(), plan.rounds.even) <=
                  asked.overrides.round_rows.value_or(asked.train_rows));
        check_rank(asked, plan, asked.ranks[rank], own);
    }
    RC_ASSERT(next == (divides_rows ? rows : batch).end);
}

TEST(Plan, CoversEverythingWithinEveryBudget) {
    EXPECT_TRUE(rc::check([] {
        for (int i = 0; i < 30; ++i) check_any_plan();
    }));
}

TEST(Plan, KeepsAPartThatFitsOnTheDevice) {
    const Plan plan = make_plan(request(1'000'000, 1'000'000, {gpu(70 * gibibyte)}));
    EXPECT_EQ(plan.batch_rows, wave_rows);
    EXPECT_EQ(plan.rounds.count(), 1);
    const RankPlan& own = plan.ranks[0];
    EXPECT_TRUE(own.sizes.resident && !own.cached);
    EXPECT_EQ(own.sizes.device_rows, round_up(1'000'000, 256));
    EXPECT_EQ(own.sizes.chunk_rows, 65536);
    EXPECT_EQ(own.passes, 1);
}

TEST(Plan, StreamsInFewAndEvenPasses) {
    // Seven eighths of the device hold about 3.7 million queries.
    const Plan plan = make_plan(request(1'000'000'000, 10'000'000, {gpu(8 * gibibyte)}));
    EXPECT_EQ(plan.batch_rows, 3'333'334);
    const RankPlan& own = plan.ranks[0];
    EXPECT_FALSE(own.sizes.resident || own.cached);
    EXPECT_EQ(own.passes, 3);
    EXPECT_GT(own.device_bytes, 8 * gibibyte - 256L * 800);
}

TEST(Plan, CachesOnlyAPartThatIsNeededAgain) {
    const Plan again = make_plan(request(50'000'000, 10'000'000, {gpu(8 * gibibyte)}));
    EXPECT_TRUE(again.ranks[0].cached);
    EXPECT_EQ(again.ranks[0].passes, 1);
    EXPECT_EQ(again.batches, 3);
    const Plan once = make_plan(request(50'000'000, 1'000'000, {gpu(8 * gibibyte)}));
    EXPECT_FALSE(once.ranks[0].cached);
    EXPECT_EQ(once.batches, 1);
    const Plan on_cpu = make_plan(request(100'000, 10'000'000, {cpu(gibibyte)}));
    EXPECT_TRUE(on_cpu.ranks[0].cached);
    EXPECT_EQ(on_cpu.batch_rows, 16384);
}

TEST(Plan, TakesLittleForLittleData) {
    EXPECT_LT(make_plan(request(100, 10, {cpu(64 * gibibyte)})).ranks[0].memory_bytes, 2 * mebibyte);
}

TEST(Plan, ReadsOnFewerThreadsWhereTheirScratchWouldNotFit) {
    RankResources rank = cpu(64 * mebibyte);
    for (size_t i = 0; i < rank.scratch_bytes.size(); ++i)
        rank.scratch_bytes.at(i) = 10 * mebibyte * rank.reader_threads(i);
    EXPECT_EQ(make_plan(request(1'000'000, 100, {rank})).ranks[0].reader_threads, 2);
}

TEST(Plan, HasARoundForEveryTrillionPairs) {
    const auto rounds = [](int64_t part_rows, int64_t k, const RankResources& second) {
        return make_plan(request(2 * part_rows, 200'000, {gpu(70 * gibibyte), second}, k)).rounds.count();
    };
    EXPECT_EQ(rounds(4'900'000, 10, gpu(70 * gibibyte)), 1);
    EXPECT_EQ(rounds(49'000'000, 10, gpu(70 * gibibyte)), 10);
    EXPECT_EQ(rounds(49'000'000, 1000, gpu(70 * gibibyte)), 1);
    EXPECT_GT(rounds(4'900'000, 10, cpu(64 * gibibyte)), 100);
}

/// 3 columns of float32.
Plan narrow_plan(int64_t train_rows, int64_t query_rows, std::vector<RankResources> ranks) {
    PlanRequest asked = request(train_rows, query_rows, std::move(ranks));
    asked.shape.columns = 3;
    return make_plan(asked);
}

TEST(Plan, TakesTheCheaperMethodAmongThoseThatFitEveryRank) {
    const auto method = [](int64_t query_rows, std::vector<RankResources> ranks) {
        return narrow_plan(1'000'000, query_rows, std::move(ranks)).shape.method;
    };
    EXPECT_EQ(method(100'000, {cpu_with_trees(gibibyte)}), Method::tree);
    EXPECT_EQ(method(10, {cpu_with_trees(gibibyte)}), Method::filter);
    EXPECT_EQ(method(100'000, {cpu_with_trees(2 * mebibyte)}), Method::filter);
    EXPECT_EQ(method(100'000, {cpu_with_trees(gibibyte), cpu(gibibyte)}), Method::filter);

    RankResources periodic = cpu_with_trees(gibibyte);
    periodic.filter.reset();
    EXPECT_EQ(method(10, {periodic}), Method::tree);
    EXPECT_THROW(method(10, {periodic, cpu(gibibyte)}), InputError);
}

TEST(Plan, KeepsTreesThatFitAndBuildsOneARank) {
    const Plan plan = narrow_plan(16'000'000, 16'000'000, std::vector(2, cpu_with_trees(gibibyte)));
    EXPECT_EQ(plan.rounds.count(), 1);
    const RankPlan& own = plan.ranks[0];
    EXPECT_TRUE(own.sizes.resident && !own.cached);
    EXPECT_EQ(own.sizes.device_rows, 8'000'000);
    EXPECT_EQ(own.passes, 1);
}

TEST(Plan, SharesMemoryEvenlyBetweenTheBatchAndTreesThatDoNotFit) {
    const RankPlan own = narrow_plan(100'000'000, 100'000'000, {cpu_with_trees(gibibyte)}).ranks[0];
    EXPECT_FALSE(own.sizes.resident || own.cached);
    EXPECT_NEAR(static_cast<double>(own.sizes.device_rows * 100) / gibibyte, 0.5, 0.02);
    EXPECT_EQ(own.sizes.chunk_rows, 8192);
}

Plan plan_of_either_split(PlanRequest asked) {
    asked.overrides.split.reset();
    return make_plan(asked);
}

TEST(Plan, DividesManyQueriesWhereTheRowsFitEveryRank) {
    const auto split = [](int64_t train_rows, int64_t query_rows, size_t ranks) {
        return plan_of_either_split(request(train_rows, query_rows, std::vector(ranks, gpu(70 * gibibyte))))
            .split;
    };
    EXPECT_EQ(split(1'000'000, 100'000'000, 8), Split::queries);
    EXPECT_EQ(split(1'000'000'000, 10'000, 8), Split::train);
    EXPECT_EQ(split(1'000'000, 100'000'000, 1), Split::train);
    EXPECT_EQ(split(100, 10, 8), Split::train);
}

TEST(Plan, DividesQueriesByTheRanksSpeeds) {
    RankResources half = gpu(70 * gibibyte);
    half.filter->cost = {2e-8, 1e-7, 2e-12};
    PlanRequest asked = request(1'000'000, 100'000'000, {gpu(70 * gibibyte), half, cpu(gibibyte)});
    const Plan plan = plan_of_either_split(asked);
    EXPECT_NEAR(plan.ranks[0].portion.size(), 2.0 / 3, 1e-9);
    EXPECT_NEAR(plan.ranks[1].portion.size(), 1.0 / 3, 1e-9);
    EXPECT_TRUE(plan.ranks[2].part.empty());
}

TEST(Plan, OpensWithAPilotUnlessRanksAreVeryFew) {
    const auto rounds = [](size_t ranks) {
        return make_plan(request(4'000'000, 10'000, std::vector(ranks, cpu(gibibyte)), 100)).rounds;
    };
    EXPECT_FALSE(rounds(2).has_pilot());
    EXPECT_TRUE(rounds(8).has_pilot());
    const Rounds many = rounds(64);
    ASSERT_TRUE(many.has_pilot());
    const RowRange part{1000, 63'500};
    int64_t next_row = part.begin;
    for (int64_t round = 0; round < many.count(); ++round) {
        const RowRange run = many.run(part, round);
        EXPECT_EQ(run.begin, std::exchange(next_row, run.end));
    }
    EXPECT_EQ(next_row, part.end);
}

TEST(Plan, RefusesOverridesBelowOne) {
    for (const PlanOverrides& overrides :
         {PlanOverrides{0}, PlanOverrides{{}, 0}, PlanOverrides{{}, {}, -1}}) {
        PlanRequest asked = request(10, 10, {cpu(gibibyte)});
        asked.overrides = overrides;
        EXPECT_THROW(make_plan(asked), InputError);
    }
}

TEST(Steps, CutEachWorkItemIntoBatchesAndRounds) {
    const std::vector<WorkItem> work{{{2, 7}, {{0, 10}}}, {{20, 21}, {{0, 10}}}};
    StepSequence steps(Group::solo(), work,
                       {.batch_rows = 3, .rounds = {2}, .ranks = {{Holding{.part = {0, 10}}}}});
    const std::vector<RowRange> batches{{2, 5}, {5, 7}, {20, 21}};
    for (int64_t number = 0; number < 6; ++number) {
        const Step step = steps.next().value_or(Step{-1});
        EXPECT_EQ(std::tuple(step.number, step.batch, step.round, step.queries),
                  std::tuple(number, number / 2, number % 2, batches[number / 2]));
        EXPECT_EQ(step.run, even_part({0, 10}, 2, number % 2));
    }
    EXPECT_FALSE(steps.next());
    EXPECT_FALSE(steps.next());
}

}  // namespace
}  // namespace knn
