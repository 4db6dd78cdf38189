#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "cluster/comm/runtime.hpp"
#include "tests/cluster/comm/mpi_test.hpp"

namespace knn::test {
namespace {

const MpiRuntime* runtime = nullptr;

class FailurePrinter : public testing::EmptyTestEventListener {
    void OnTestPartResult(const testing::TestPartResult& result) override {
        if (result.failed()) std::cerr << "rank " << world().rank() << ": " << result;
    }
};

// Ranks that each started alone would pass every other test.
TEST(Launch, HasTheRanksAskedFor) {
    const char* ranks = std::getenv("KNN_TEST_RANKS");
    if (ranks == nullptr) GTEST_SKIP() << "KNN_TEST_RANKS is not set";
    EXPECT_EQ(std::to_string(world().size()), ranks);
}

}  // namespace

const Group& world() {
    return runtime->world();
}

std::string agreed_failure(ExitCode code, const std::function<void()>& work) {
    std::string message;
    try {
        work();
        ADD_FAILURE() << "nothing was thrown";
    } catch (const AgreedError& error) {
        message = error.what();
        EXPECT_EQ(error.code(), code) << message;
    }
    EXPECT_EQ(world().broadcast(message), message);
    return message;
}

}  // namespace knn::test

int main(int argc, char** argv) {
    const knn::MpiRuntime runtime;
    knn::test::runtime = &runtime;
    testing::InitGoogleTest(&argc, argv);
    if (!runtime.world().is_root()) {
        testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
        delete listeners.Release(listeners.default_result_printer());
        listeners.Append(new knn::test::FailurePrinter);
    }
    return static_cast<int>(runtime.world().reduce(knn::Reduction::max, int64_t{RUN_ALL_TESTS()}));
}
