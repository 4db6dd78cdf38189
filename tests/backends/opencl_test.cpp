#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "backends/opencl/diagnosis.hpp"
#include "backends/opencl/gpu.hpp"
#include "core/error.hpp"

namespace knn::opencl {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

TEST(OpenclGroups, FitTheDevicesLimits) {
    const auto sizes = [](int64_t items, int64_t local_bytes) {
        const GroupSizes chosen = choose_group_sizes(items, local_bytes);
        return std::pair(chosen.side, chosen.group);
    };
    EXPECT_EQ(sizes(1024, 49152), std::pair(16, 32));
    EXPECT_EQ(sizes(255, 49152), std::pair(8, 32));
    EXPECT_EQ(sizes(1024, 16384), std::pair(8, 32));
    EXPECT_EQ(sizes(1024, 4096), std::pair(2, 16));
    EXPECT_EQ(sizes(1, 32768), std::pair(1, 1));
}

TEST(OpenclErrors, ALostDeviceIsBlamedOnTheWatchdog) {
    for (const cl_int status : {CL_INVALID_COMMAND_QUEUE, CL_OUT_OF_RESOURCES}) {
        EXPECT_THAT([=] { check(status, "searching"); }, ThrowsMessage<Error>(HasSubstr("watchdog")));
    }
    EXPECT_THAT([] { check(CL_MEM_OBJECT_ALLOCATION_FAILURE, "searching"); },
                ThrowsMessage<Error>(HasSubstr("--device-memory")));
}

TEST(OpenclErrors, AFailedBuildShowsTheCompilersLog) {
    const Survey survey = survey_opencl();
    if (survey.devices.empty()) GTEST_SKIP() << survey.obstacle;
    cl_device_id device = all_devices().front();
    const Context context(cl().CreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr));
    EXPECT_THAT(
        [&] { build_program(context.get(), device, "kernel void f(void) { undeclared_thing = 1; }", ""); },
        ThrowsMessage<Error>(HasSubstr("undeclared_thing")));
}

/// A node with a system folder of drivers, and a conda environment.
class OpenclDiagnosis : public testing::Test {
protected:
    void SetUp() override {
        for (const char* name : {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"}) {
            if (const char* value = std::getenv(name)) saved_.emplace_back(name, value);
            unsetenv(name);
        }
        for (const char* folder : {"vendors", "env/conda-meta"}) fs::create_directories(root_ / folder);
    }

    void TearDown() override {
        for (const auto& variable : saved_) setenv(variable.first, variable.second.c_str(), 1);
        fs::remove_all(root_);
    }

    void register_driver(const char* library) const {
        std::ofstream(root_ / "vendors/gpu.icd") << library << '\n';
    }

    [[nodiscard]] Diagnosis diagnose(const char* prefix) const {
        return diagnose_loader(root_ / prefix / "lib/libOpenCL.so.1", root_ / "vendors");
    }

private:
    fs::path root_ = fs::temp_directory_path() / ("knn_mpi_icd." + std::to_string(getpid()));
    std::vector<std::pair<const char*, std::string>> saved_;
};

TEST_F(OpenclDiagnosis, TellsAnAbsentDriverFromABrokenOneAndFromAbsentHardware) {
    EXPECT_THAT(diagnose("usr").summary, HasSubstr("no .icd file"));
    register_driver("libno_such_driver.so");
    EXPECT_THAT(diagnose("usr").summary,
                AllOf(HasSubstr("libno_such_driver.so"), HasSubstr("LD_LIBRARY_PATH")));
    register_driver("libm.so.6");
    EXPECT_THAT(diagnose("usr").summary, AllOf(HasSubstr("no hardware"), Not(HasSubstr("hidden"))));
    EXPECT_THAT(diagnose("usr").lines, Contains(HasSubstr("gpu.icd names a driver that loads")));
}

TEST_F(OpenclDiagnosis, NoticesThatCondaHidesTheSystemsDrivers) {
    EXPECT_THAT(diagnose("env").summary, Not(HasSubstr("hidden")));
    register_driver("libm.so.6");
    EXPECT_THAT(diagnose("env").summary,
                AllOf(HasSubstr("hidden"), HasSubstr("conda"), HasSubstr("export OCL_ICD_VENDORS=")));
    EXPECT_THAT(diagnose("env").lines, Contains(HasSubstr("env/etc/OpenCL/vendors")));
}

}  // namespace
}  // namespace knn::opencl
