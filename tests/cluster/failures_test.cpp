// Whatever fails, and on whichever rank, every rank throws the same error and none hangs.

#include <gmock/gmock.h>

#include <new>

#include "tests/cluster/trial.hpp"

namespace knn::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

using Failure = OnEveryRank;

bool is_last_rank() {
    return world().rank() == world().size() - 1;
}

/// Three batches of two rounds each, and too wide for the plan to read a sample.
Trial six_steps() {
    return {floats(40L * world().size(), 17, 1), floats(48, 17, 2), {.k = 3}, {7, 16, 20}};
}

/// Throws on the last rank, at its call number `failing`.
std::function<void()> fail_at(int failing, const auto& exception) {
    return [=, calls = std::make_shared<std::atomic<int>>(0)] {
        if ((*calls)++ == failing && is_last_rank()) throw exception;
    };
}

TEST_F(Failure, OfTheTrainingSource) {
    // The first eight reads are the sample's.
    for (const int read : {0, 8, 13}) {
        Trial trial = six_steps();
        trial.train.before_read = [fail = fail_at(read, InputError("truncated"))](RowRange) { fail(); };
        EXPECT_EQ(trial.failure(ExitCode::bad_input), "truncated");
    }
}

TEST_F(Failure, OfThePlansSample) {
    Trial trial(floats(40, 3, 1), floats(9, 3, 2), {.k = 3});
    trial.train.before_read = [](RowRange) { throw InputError("truncated"); };
    EXPECT_EQ(agreed_failure(ExitCode::bad_input, [&] { (void)trial.plan(); }), "truncated");
}

TEST_F(Failure, OfTheQuerySource) {
    for (const int batch : {0, 1, 2}) {
        Trial trial = six_steps();
        trial.queries.before_read = [fail = fail_at(batch, Error("gone"))](RowRange) { fail(); };
        EXPECT_EQ(trial.failure(ExitCode::failure), "gone");
    }
}

TEST_F(Failure, OfAScan) {
    for (int step = 0; step < 6; ++step) {
        Trial trial = six_steps();
        trial.backend.before_scan = [fail = fail_at(step, Error("lost"))](const ScanRequest&, int64_t) {
            fail();
        };
        EXPECT_EQ(trial.failure(ExitCode::failure), "lost");
        // The failed back end is left alone, and the others go no further than the scan already queued.
        EXPECT_LE(trial.backend.scans, step + (is_last_rank() ? 1 : 2));
        EXPECT_EQ(trial.sink.queries_written % 16, 0);
        EXPECT_LE(trial.sink.queries_written, step / 2 * 16);
    }
    six_steps().check();
}

TEST_F(Failure, OfConfiguring) {
    Trial trial = six_steps();
    trial.backend.before_configure = [fail = fail_at(0, Error("no room"))](RowsView) { fail(); };
    EXPECT_EQ(trial.failure(ExitCode::failure), "no room");
}

TEST_F(Failure, OfEachAllocation) {
    Trial whole = six_steps();
    std::atomic<int64_t> count = 0;
    whole.backend.before_allocate = [&] { ++count; };
    whole.check();
    const int64_t allocations = world().reduce(Reduction::min, count.load());
    EXPECT_GE(allocations, 8);
    for (int allocation = 0; allocation < allocations; ++allocation) {
        Trial trial = six_steps();
        trial.backend.before_allocate = fail_at(allocation, std::bad_alloc());
        EXPECT_THAT(trial.failure(ExitCode::failure), HasSubstr("out of memory"));
    }
}

TEST_F(Failure, OfTheSink) {
    for (const int64_t first_row : {0, 16, 32}) {
        for (const int64_t round_rows : {20, 40}) {
            Trial trial = six_steps();
            trial.options.overrides.round_rows = round_rows;
            trial.sink.before_write = [&](RowRange rows) {
                if (rows.begin == first_row) throw Error("disk full");
            };
            EXPECT_EQ(trial.failure(ExitCode::failure), "disk full");
            EXPECT_EQ(trial.sink.queries_written, world().is_root() ? first_row : 0);
        }
    }
}

TEST_F(Failure, OfTheProgressCallback) {
    Trial trial = six_steps();
    trial.progress = [fail = fail_at(0, Error("closed"))](double) { fail(); };
    EXPECT_EQ(trial.failure(ExitCode::failure), "closed");
}

TEST_F(Failure, NamesAnInvalidRowAndItsSide) {
    const Table good = floats(90, 6, 1);
    Table bad = good;
    bad.set(83, 5, NAN);
    const PlanOverrides overrides{7, 16, 20};
    EXPECT_THAT(Trial(bad, good, {}, overrides).failure(ExitCode::bad_input),
                HasSubstr("training row 83 holds NaN"));
    EXPECT_THAT(Trial(good, bad, {}, overrides).failure(ExitCode::bad_input),
                HasSubstr("query row 83 holds NaN"));

    for (const int64_t row : {2, 83}) {
        Table zero = good;
        for (int64_t column = 0; column < 6; ++column) zero.set(row, column, 0);
        Trial trial(zero, zero, {Metric::cosine, 2, true}, overrides);
        trial.is_self_join = true;
        EXPECT_THAT(trial.failure(ExitCode::bad_input),
                    HasSubstr("training row " + std::to_string(row) + " is a zero"));
    }
}

TEST_F(Failure, OfTheQuestion) {
    const Table rows = floats(90, 6, 1);
    const auto refusal = [&](const Table& train, const Question& question) {
        return Trial(train, rows, question).failure(ExitCode::bad_input);
    };
    EXPECT_THAT(refusal(rows, {.k = 91}), AllOf(HasSubstr("91"), HasSubstr("90")));
    EXPECT_THAT(refusal(rows, {.k = 90, .exclude_self = true}),
                AllOf(HasSubstr("89"), HasSubstr("--include-self")));
    EXPECT_THAT(refusal(rows, {.k = 0}), HasSubstr("at least 1"));
    EXPECT_THAT(refusal(rows, {.box = {1, 1}}), HasSubstr("--box has 2 lengths"));
    EXPECT_THAT(refusal(floats(0, 6, 1), {}), HasSubstr("no training rows"));
    EXPECT_THAT(refusal(floats(9, 37, 1), {}), AllOf(HasSubstr("37"), HasSubstr("6")));
}

TEST_F(Failure, OfOneRanksBudget) {
    Trial trial = six_steps();
    if (is_last_rank()) trial.options.budget.memory_bytes = 100;
    EXPECT_THAT(trial.failure(ExitCode::bad_input), HasSubstr("The smallest that works is --memory"));
}

TEST_F(Failure, OfOneRanksPlacement) {
    SiteOptions options{.backend = BackendKind::cpu};
    if (is_last_rank()) options.devices = {0};
    EXPECT_THAT(agreed_failure(ExitCode::bad_input, [&] { place_rank(world(), options); }),
                HasSubstr("--device"));

    const std::vector<Placement> ranks = describe_ranks(world(), options);
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
        const bool has_failed = rank + 1 == ranks.size();
        EXPECT_EQ(ranks[rank].backend, has_failed ? "none" : "cpu");
        EXPECT_EQ(ranks[rank].obstacle.empty(), !has_failed);
        EXPECT_GE(ranks[rank].budget.threads, 1);
        EXPECT_GT(ranks[rank].budget.memory_bytes, 0);
    }
}

}  // namespace
}  // namespace knn::test
