#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>

#include "backends/cuda/error_model.hpp"
#include "backends/cuda/filter.hpp"
#include "core/error.hpp"

namespace knn::cuda {
namespace {

class OnGpu : public testing::Test {
protected:
    void SetUp() override {
        const Survey survey = survey_cuda();
        if (!survey.devices.empty()) return;
        const char* required = std::getenv("KNN_REQUIRE_GPU");
        if (required == nullptr || std::string_view(required) != "1") GTEST_SKIP() << survey.obstacle;
        FAIL() << survey.obstacle;
    }
};

TEST_F(OnGpu, TheStartUpCheckProvokesErrorsWithinTheModel) {
    Gpu gpu(0);
    for (const CudaKernel kernel : {CudaKernel::wgmma, CudaKernel::mma}) {
        if (kernel < gpu.best_kernel()) continue;
        const double share = measure_tensor_core_error(gpu, kernel);
        std::cout << Filter{kernel, OperandType::float16}.name() << " errs by " << share << " of the bound\n";
        EXPECT_GT(share, 0.01);
        EXPECT_LE(share, 1);
    }
}

TEST_F(OnGpu, AForcedRingReachesTheLaunch) {
    const int deepest = mma_stages(Gpu(0).launch());
    EXPECT_EQ(mma_stages(Gpu(0, CudaRing::one_stage).launch()), 1);
    EXPECT_EQ(mma_stages(Gpu(0, CudaRing::two_stages).launch()), std::min(deepest, 2));
}

TEST(CudaRing, IsAsDeepAsSharedMemoryAndTheLimitAllow) {
    const auto stages = [](int kibibytes, int most = INT_MAX) {
        return mma_stages({.shared_bytes_per_block = kibibytes * 1024, .most_mma_stages = most});
    };
    EXPECT_EQ(stages(64), 1);   // Turing
    EXPECT_EQ(stages(99), 2);   // Ada, sm_86 and sm_120
    EXPECT_EQ(stages(163), 3);  // A100
    EXPECT_EQ(stages(227), 3);  // Hopper and sm_100
    EXPECT_EQ(stages(227, 1), 1);
    EXPECT_EQ(stages(227, 2), 2);
    EXPECT_EQ(stages(64, 2), 1);
}

TEST_F(OnGpu, RunningOutOfMemoryNamesTheRemedyAndLeavesTheBackEndUsable) {
    const std::unique_ptr<Backend> backend = make_cuda_backend(0, {});
    const Shape shape{{}, 65536};
    try {
        backend->configure(shape, {1, 1, int64_t{1} << 28}, {nullptr, 0, shape.columns});
        FAIL() << "64 TiB were allocated";
    } catch (const Error& error) {
        EXPECT_NE(std::string_view(error.what()).find("--device-memory"), std::string_view::npos);
    }
    EXPECT_NO_THROW(backend->configure(shape, {1, 1, 512}, {nullptr, 0, shape.columns}));
}

std::string chosen(Metric metric, const std::vector<float>& row, CudaKernel best, CudaOptions options = {}) {
    const Shape shape{{metric}, std::ssize(row)};
    const RowsView sample{reinterpret_cast<const std::byte*>(row.data()), 1, shape.columns};
    return tune(shape, choose_filter(shape, best, options), options, sample).filter.name();
}

TEST(CudaFilter, FollowsTheMetricTheWidthAndTheData) {
    const std::vector reals(64, 0.5F);
    const std::vector bytes(64, 255.0F);
    EXPECT_EQ(chosen(Metric::cosine, reals, CudaKernel::wgmma), "float16 wgmma");
    EXPECT_EQ(chosen(Metric::euclidean, reals, CudaKernel::mma), "float16 mma");
    EXPECT_EQ(chosen(Metric::euclidean, reals, CudaKernel::float32), "float32");
    EXPECT_EQ(chosen(Metric::manhattan, reals, CudaKernel::wgmma, {CudaKernel::wgmma}), "float32");
    EXPECT_EQ(chosen(Metric::euclidean, std::vector(3, 0.5F), CudaKernel::wgmma), "float32");
    EXPECT_EQ(chosen(Metric::euclidean, std::vector(65537, 0.5F), CudaKernel::wgmma), "none");

    EXPECT_EQ(chosen(Metric::euclidean, bytes, CudaKernel::wgmma), "int8 wgmma");
    EXPECT_EQ(chosen(Metric::euclidean, std::vector(64, 256.0F), CudaKernel::wgmma), "float16 wgmma");
    EXPECT_EQ(chosen(Metric::cosine, bytes, CudaKernel::wgmma), "float16 wgmma");
    EXPECT_EQ(chosen(Metric::euclidean, bytes, CudaKernel::wgmma, {.operand = CudaOperand::float16}),
              "float16 wgmma");
}

}  // namespace
}  // namespace knn::cuda
