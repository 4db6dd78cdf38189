#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "cluster/comm/runtime.hpp"
#include "tests/cluster/comm/mpi_test.hpp"

namespace knn::test {
namespace {

const MpiRuntime* runtime = nullptr;

std::string visible_gpus() {
    const char* list = std::getenv("CUDA_VISIBLE_DEVICES");
    return list != nullptr ? list : "";
}

/// As the process began.
const std::string listed_gpus = visible_gpus();

class FailurePrinter : public testing::EmptyTestEventListener {
    void OnTestPartResult(const testing::TestPartResult& result) override {
        if (result.failed()) std::cerr << "rank " << world().rank() << ": " << result;
    }
};

// Ranks that each started alone would pass every other test. 0 stands for no launcher, and so no MPI.
TEST(Launch, HasTheRanksAskedFor) {
    const char* ranks = std::getenv("KNN_TEST_RANKS");
    if (ranks == nullptr) GTEST_SKIP() << "KNN_TEST_RANKS is not set";
    EXPECT_EQ(std::to_string(world().uses_mpi() ? world().size() : 0), ranks);
}

TEST(Launch, GivesEachRankOneOfTheListedMigSlices) {
    if (listed_gpus != "MIG-0,MIG-1,MIG-2") GTEST_SKIP() << "CUDA_VISIBLE_DEVICES lists no made-up slices";
    const std::string own =
        world().uses_mpi() ? "MIG-" + std::to_string(world().node().rank() % 3) : listed_gpus;
    EXPECT_EQ(visible_gpus(), own);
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
