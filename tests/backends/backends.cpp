// The back ends that the suite runs on. Choose some with, say, --gtest_filter='*/cuda_mma_*'.

#include <algorithm>
#include <cstdlib>
#include <map>

#include "backends/cpu/cpu_backend.hpp"
#include "backends/cuda/cuda_backend.hpp"
#include "backends/opencl/opencl_backend.hpp"
#include "core/error.hpp"
#include "tests/backends/harness.hpp"
#include "tests/backends/host_executor.hpp"

namespace knn::test {
namespace {

BackendVariant cpu(const std::string& name, int threads, const CpuOptions& options) {
    return {.name = "cpu_" + name,
            .make = [=] { return make_cpu_backend(threads, options); },
            .has_filter = options.filter != CpuFilter::exact};
}

int first_usable(const Survey& survey) {
    for (const DeviceInfo& device : survey.devices) {
        if (device.obstacle.empty()) return device.index;
    }
    throw Error(survey.devices.empty() ? survey.obstacle : survey.devices.front().obstacle);
}

BackendVariant opencl(const std::string& name, OpenclOptions options) {
    return {.name = "opencl_" + name,
            .make = [=] { return make_opencl_backend(first_usable(survey_opencl()), 2, options); },
            .required_by = "KNN_REQUIRE_OPENCL",
            .has_device = true};
}

BackendVariant cuda(const std::string& name, CudaOptions options) {
    return {.name = "cuda_" + name,
            .make = [=] { return make_cuda_backend(first_usable(survey_cuda()), options); },
            .required_by = "KNN_REQUIRE_GPU",
            .has_filter = options.kernel != CudaKernel::exact,
            .has_device = true};
}

std::vector<BackendVariant> filter_variants() {
    std::vector<BackendVariant> variants{cpu("auto", 3, {}), cpu("exact", 2, {.filter = CpuFilter::exact})};
    for (const std::string& set : cpu_instruction_sets()) {
        if (set != "scalar") variants.push_back(cpu(set + "_int8", 2, {set, CpuFilter::int8, true}));
        variants.push_back(cpu(set + "_float32", 2, {set, CpuFilter::float32, true}));
        variants.push_back(cpu(set + "_difference", 1, {set, CpuFilter::difference, true}));
    }
    variants.push_back(cpu("sketch", 3, {.filter = CpuFilter::sketch, .joins_eagerly = true}));
    variants.push_back(cuda("wgmma_float16", {CudaKernel::wgmma, CudaOperand::float16}));
    variants.push_back(cuda("wgmma_int8", {CudaKernel::wgmma, CudaOperand::int8}));
    variants.push_back(cuda("mma_float16", {CudaKernel::mma, CudaOperand::float16}));
    variants.push_back(cuda("mma_int8", {CudaKernel::mma, CudaOperand::int8}));
    for (const auto& [name, ring] :
         {std::pair{"one_stage", CudaRing::one_stage}, {"two_stages", CudaRing::two_stages}}) {
        variants.push_back(
            cuda(std::string("mma_float16_") + name, {CudaKernel::mma, CudaOperand::float16, {}, ring}));
        variants.push_back(
            cuda(std::string("mma_int8_") + name, {CudaKernel::mma, CudaOperand::int8, {}, ring}));
    }
    variants.push_back(cuda("float32", {.kernel = CudaKernel::float32}));
    variants.push_back(cuda("exact", {.kernel = CudaKernel::exact}));
    variants.push_back(cuda("auto", {}));
    variants.push_back(cuda("shortcuts", {.shortcuts = true}));
    variants.push_back(opencl("float64", {}));
    variants.push_back(opencl("shortcuts", {.shortcuts = true}));
    variants.push_back(opencl("float32_small_groups", {.use_float64 = false, .max_group_size = 16}));
    return variants;
}

std::vector<BackendVariant> tree_variants() {
    std::vector<BackendVariant> variants;
    for (const std::string& set : cpu_instruction_sets()) variants.push_back(cpu(set + "_tree", 2, {set}));
    variants.push_back({.name = "emulated_tree",
                        .make =
                            [] {
                                return tree::with_trees(make_cpu_backend(1),
                                                        tree::make_device_engine(make_host_executor()));
                            },
                        .has_device = true});
    variants.push_back(cuda("tree", {}));
    variants.push_back(opencl("tree", {}));
    for (BackendVariant& variant : variants) {
        variant.method = Method::tree;
        variant.has_filter = false;
    }
    return variants;
}

std::vector<BackendVariant> all_variants() {
    std::vector<BackendVariant> variants = filter_variants();
    std::ranges::move(tree_variants(), std::back_inserter(variants));
    return variants;
}

/// Makes each back end once. They go before main() returns, while the GPU's runtime is still there.
class Backends : public testing::Environment {
public:
    struct Entry {
        std::unique_ptr<Backend> backend;
        std::string obstacle;
    };

    const Entry& get(const BackendVariant& variant) {
        Entry& entry = entries_[variant.name];
        try {
            if (!entry.backend && entry.obstacle.empty()) entry.backend = variant.make();
        } catch (const Error& error) {
            entry.obstacle = error.what();
        }
        return entry;
    }

    void TearDown() override { entries_.clear(); }

private:
    std::map<std::string, Entry> entries_;
};

auto* const backends = static_cast<Backends*>(testing::AddGlobalTestEnvironment(new Backends));

bool is_switched_on(const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr && std::string_view(value) == "1";
}

}  // namespace

void PrintTo(const BackendVariant& variant, std::ostream* out) {
    *out << variant.name;
}

void BackendTest::SetUp() {
    const Backends::Entry& entry = backends->get(GetParam());
    backend_ = entry.backend.get();
    if (backend_ != nullptr) return;
    if (GetParam().required_by != nullptr && !is_switched_on(GetParam().required_by))
        GTEST_SKIP() << entry.obstacle;
    FAIL() << entry.obstacle;
}

INSTANTIATE_TEST_SUITE_P(, BackendTest, testing::ValuesIn(all_variants()), testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, FilterTest, testing::ValuesIn(filter_variants()),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(, TreeTest, testing::ValuesIn(tree_variants()), testing::PrintToStringParamName());

}  // namespace knn::test
