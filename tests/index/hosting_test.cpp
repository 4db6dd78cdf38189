// An index as a guest in someone else's process.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "tests/support/answers.hpp"

namespace knn::test {
namespace {

/// ThreadSanitizer cannot see inside OpenMP's barriers, so each index here computes on one thread. Its
/// director, readers, stagers and writers still run beside the callers.
IndexOptions without_openmp() {
    IndexOptions options = index_options();
    options.threads = 1;
    return options;
}

TEST(ConcurrentCalls, EachGetsItsOwnAnswersWhileRowsAreAdded) {
    for (const int64_t columns : {3, 24}) {
        for (const bool is_streamed : {false, true}) {
            const Table train = random_rows(ElementType::float32, 3000, columns, 1);
            // These are nobody's neighbours, so the answers do not depend on who comes first.
            const Table far(ElementType::float32, 10, columns,
                            [](int64_t row, int64_t) { return 100.0 + static_cast<double>(row); });
            IndexOptions options = without_openmp();
            options.copy = !is_streamed;
            if (is_streamed && options.backend == "cpu") options.memory = 400'000;
            Index shared(rows_in(train), options);

            std::vector<std::jthread> callers;
            for (int64_t caller = 0; caller < 4; ++caller) {
                callers.emplace_back([&, caller] {
                    const Index own(rows_in(train), options);
                    for (int64_t call = 0; call < 4; ++call) {
                        const Table queries = random_rows(ElementType::float32, call == 0 ? 200 : 5, columns,
                                                          10 * caller + call);
                        const Question question{Metric::euclidean, 1 + 7 * caller};
                        const Index& index = call == 3 ? own : shared;
                        EXPECT_TRUE(are_exact(index.search(rows_in(queries), question.k), question,
                                              train.view(), queries.view()));
                        shared.add(rows_in(far));
                        EXPECT_GT(shared.size(), train.rows());
                    }
                });
            }
            callers.clear();
            EXPECT_EQ(shared.size(), train.rows() + 16 * far.rows());
        }
    }
}

TEST(ConcurrentCalls, ThrowingFromProgressStopsASearchAndLeavesTheIndexUsable) {
    const Table train = random_rows(ElementType::float32, 2000, 24, 1);
    const Index index(rows_in(train), without_openmp());
    std::atomic<bool> is_stopped = false;
    // One query, repeated, whose first batch arrives only once progress has been asked.
    Rows endless{nullptr, 100'000, 24};
    endless.read = [&](int64_t /*first*/, int64_t count, void* out) {
        is_stopped.wait(false);
        std::fill_n(static_cast<float*>(out), count * 24, 1.0F);
    };
    const auto stop = [&, caller = std::this_thread::get_id()](double) {
        EXPECT_EQ(std::this_thread::get_id(), caller);
        is_stopped = true;
        is_stopped.notify_all();
        throw std::range_error("enough");
    };
    EXPECT_THROW((void)index.search(endless, 1, {.progress = stop}), std::range_error);
    const RowsView queries = train.view().slice({0, 20});
    EXPECT_TRUE(are_exact(index.search(rows_in(queries), 3), {Metric::euclidean, 3}, train.view(), queries));
}

TEST(Hosting, SignalsEnvironmentAndOutputAreLeftAlone) {
    const auto state = [] {
        std::vector<std::string> seen;
        for (char** variable = environ; *variable != nullptr; ++variable) seen.emplace_back(*variable);
        for (int number = 1; number < 32; ++number) {
            struct sigaction action {};
            sigaction(number, nullptr, &action);
            seen.push_back(std::to_string(reinterpret_cast<uintptr_t>(action.sa_handler)));
        }
        return seen;
    };
    const std::vector<std::string> before = state();
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const Table train = random_rows(ElementType::float32, 500, 24, 1);
    const int64_t queries = Index(rows_in(train), index_options()).search(self_join, 3).queries;
    EXPECT_EQ(testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr(), "");
    EXPECT_EQ(queries, 500);
    EXPECT_EQ(state(), before);
}

TEST(Hosting, AForkedChildIsToldToMakeItsOwnIndexAndCan) {
    const Table train = random_rows(ElementType::float32, 3000, 40, 1);
    const IndexOptions options{.backend = "cpu", .threads = 2};
    std::optional<Index> inherited(std::in_place, rows_in(train), options);
    const std::vector<int64_t> expected = inherited->search(self_join, 2).neighbors;
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        try {
            (void)inherited->search(self_join, 2);
        } catch (const std::runtime_error&) {
            inherited.reset();
            _exit(Index(rows_in(train), options).search(self_join, 2).neighbors == expected ? 0 : 1);
        }
        _exit(2);
    }
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace knn::test
