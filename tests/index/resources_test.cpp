#include "index/resources.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <numeric>

#include "core/units.hpp"
#include "index/sharing.hpp"
#include "index/site.hpp"

namespace knn {
namespace {

namespace fs = std::filesystem;

std::vector<int> cpus(int first, int count) {
    std::vector<int> ids(count);
    std::iota(ids.begin(), ids.end(), first);
    return ids;
}

/// A node with 64 CPUs and 100 GiB available.
class FakeNode : public testing::Test {
protected:
    FakeNode() {
        write("proc/meminfo", "MemTotal:       209715200 kB\nMemAvailable:   104857600 kB\n");
        write("sys/devices/system/cpu/online", "0-63\n");
    }
    ~FakeNode() override { fs::remove_all(root); }

    void write(const fs::path& path, const std::string& text) const {
        fs::create_directories((root / path).parent_path());
        std::ofstream(root / path) << text;
    }

    void write_gib(const fs::path& path, int64_t count) const {
        write(path, std::to_string(count * gibibyte) + "\n");
    }

    [[nodiscard]] Resources detect(std::vector<int> mask = cpus(0, 64)) const {
        const auto variable = [this](const char* name) -> std::optional<std::string> {
            if (!variables.contains(name)) return std::nullopt;
            return variables.at(name);
        };
        return detect_resources({root, variable, std::move(mask)});
    }

    static int64_t budget_of_gib(int64_t share) { return share * gibibyte / 4 * 3 - 100 * mebibyte; }

    fs::path root = fs::path(testing::TempDir()) / ("knn_node_" + std::to_string(getpid()));
    std::map<std::string, std::string> variables;
};

TEST_F(FakeNode, IsDividedAmongUnboundRanks) {
    const std::vector<Resources> node(4, detect());
    EXPECT_EQ(default_threads(node, 3), 16);
    EXPECT_EQ(default_memory_bytes(node, 3), budget_of_gib(25));
    EXPECT_EQ(idle_cores_note(node), "");
    EXPECT_TRUE(node[0].allocated_gpus.empty());
    EXPECT_EQ(default_threads(std::vector(6, detect(cpus(0, 12))), 0), 2);
    EXPECT_EQ(default_threads(std::vector(8, detect(cpus(0, 2))), 0), 1);
}

TEST_F(FakeNode, IsDividedBySocket) {
    const std::vector node{detect(cpus(0, 32)), detect(cpus(32, 32)), detect(cpus(0, 32))};
    EXPECT_EQ(default_threads(node, 0), 16);
    EXPECT_EQ(default_threads(node, 1), 32);
    EXPECT_EQ(idle_cores_note(node), "");
}

TEST_F(FakeNode, NoticesIdleCoresUnlessTheyAreNotTheJobs) {
    EXPECT_THAT(idle_cores_note(std::vector{detect({0}), detect({1})}),
                testing::HasSubstr("2 of its 64 CPUs"));
    variables["SLURM_CPUS_ON_NODE"] = "2";
    EXPECT_EQ(idle_cores_note(std::vector{detect({0}), detect({1})}), "");
}

TEST_F(FakeNode, HonoursNestedVersion2Cgroups) {
    write("proc/self/mountinfo",
          "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 22 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 "
          "rw\n");
    write_gib("sys/fs/cgroup/job/memory.max", 20);
    write_gib("sys/fs/cgroup/job/memory.current", 7);
    write("sys/fs/cgroup/job/memory.stat", "anon 1\ninactive_file 2147483648\nactive_file 1073741824\n");
    write("sys/fs/cgroup/job/cpu.max", "1250000 100000\n");
    write("sys/fs/cgroup/job/cpuset.cpus.effective", "0-15,32,34-36\n");
    write("sys/fs/cgroup/job/a/memory.max", "max\n");
    write("sys/fs/cgroup/job/a/cpu.max", "max 100000\n");
    write_gib("sys/fs/cgroup/job/b/memory.high", 2);

    write("proc/self/cgroup", "0::/job/a\n");
    std::vector node{detect()};
    write("proc/self/cgroup", "0::/job/b\n");
    node.push_back(detect());
    EXPECT_EQ(default_memory_bytes(node, 0), budget_of_gib(8));
    EXPECT_EQ(default_memory_bytes(node, 1), budget_of_gib(2));
    EXPECT_EQ(default_threads(node, 0), 6);
    EXPECT_EQ(node[0].allowed_cpus, 20);
}

TEST_F(FakeNode, HonoursVersion1CgroupsInAContainer) {
    write("proc/self/cgroup", "5:cpuset:/box\n4:memory:/box/step\n3:cpu,cpuacct:/box\n0::/\n");
    write("proc/self/mountinfo",
          "31 22 0:27 /box /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
          "32 22 0:28 /box /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
          "33 22 0:29 /box /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n");
    write("sys/fs/cgroup/cpuset/cpuset.cpus", "0-7\n");
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "400000\n");
    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    write_gib("sys/fs/cgroup/memory/step/memory.limit_in_bytes", 6);
    write_gib("sys/fs/cgroup/memory/step/memory.usage_in_bytes", 3);
    write("sys/fs/cgroup/memory/step/memory.stat", "inactive_file 5\ntotal_inactive_file 1073741824\n");

    const std::vector node{detect(cpus(0, 8))};
    EXPECT_EQ(default_memory_bytes(node, 0), budget_of_gib(4));
    EXPECT_EQ(default_threads(node, 0), 4);
    EXPECT_EQ(node[0].allowed_cpus, 8);

    write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    EXPECT_EQ(default_threads(std::vector{detect(cpus(0, 8))}, 0), 8);
}

TEST_F(FakeNode, HonoursSlurmWithoutCgroups) {
    const auto pair_budget = [&] { return default_memory_bytes(std::vector(2, detect()), 0); };
    variables = {{"SLURM_MEM_PER_NODE", "16384"}};
    EXPECT_EQ(pair_budget(), budget_of_gib(8));
    variables = {{"SLURM_MEM_PER_NODE", "0"}};
    EXPECT_EQ(pair_budget(), budget_of_gib(50));
    variables = {{"SLURM_MEM_PER_CPU", "1024"}, {"SLURM_CPUS_ON_NODE", "8"}};
    EXPECT_EQ(pair_budget(), budget_of_gib(4));
    EXPECT_EQ(default_threads(std::vector(2, detect()), 0), 4);
    variables = {{"SLURM_MEM_PER_GPU", "2048"}, {"SLURM_GPUS_ON_NODE", "2"}};
    EXPECT_EQ(pair_budget(), budget_of_gib(2));
}

TEST_F(FakeNode, KnowsWhenGpusWereAllocated) {
    variables = {{"SLURM_GPUS_ON_NODE", "0"}, {"SLURM_JOB_GPUS", ""}};
    EXPECT_THAT(detect().allocated_gpus, testing::IsEmpty());
    // This one lists indices, so 0 is a GPU.
    variables = {{"SLURM_JOB_GPUS", "0"}};
    EXPECT_THAT(detect().allocated_gpus, testing::ElementsAre("0"));
    variables = {{"SLURM_GPUS_ON_NODE", "1"}};
    EXPECT_THAT(detect().allocated_gpus, testing::SizeIs(1));
    variables = {{"SLURM_JOB_GPUS", "0,1,2,3"}, {"CUDA_VISIBLE_DEVICES", "2,3"}};
    EXPECT_THAT(detect().allocated_gpus, testing::ElementsAre("2", "3"));
    variables = {{"CUDA_VISIBLE_DEVICES", "0"}};
    EXPECT_THAT(detect().allocated_gpus, testing::IsEmpty());
}

TEST_F(FakeNode, KnowsWhetherAGpuDriverIsThere) {
    EXPECT_FALSE(detect().has_gpu_files);
    write("dev/dri/renderD129", "");
    EXPECT_TRUE(detect().has_gpu_files);
}

TEST_F(FakeNode, CountsTheListedGpus) {
    EXPECT_EQ(detect().listed_gpus, 0);
    variables = {{"CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b,2"}};
    EXPECT_EQ(detect().listed_gpus, 3);
}

TEST(MigSlices, AreTakenInTurnAndWholeGpusAreLeftVisible) {
    EXPECT_EQ(own_mig_slice("MIG-a,MIG-b,GPU-c", 1), "MIG-b");
    EXPECT_EQ(own_mig_slice("MIG-a,MIG-b,GPU-c", 2), "GPU-c");
    EXPECT_EQ(own_mig_slice("MIG-GPU-a/1/0,MIG-GPU-a/2/0", 2), "MIG-GPU-a/1/0");
    for (const char* whole : {"", "0,1", "GPU-a,GPU-b"}) EXPECT_EQ(own_mig_slice(whole, 1), std::nullopt);
}

TEST_F(FakeNode, LeavesTheMemoryOfGraceHoppersGpuOutOfTheHosts) {
    write("sys/devices/system/node/online", "0-2\n");
    write("sys/devices/system/node/node0/cpulist", "0-63\n");
    write("sys/devices/system/node/node0/meminfo", "Node 0 MemFree:        62914560 kB\n");
    write("sys/devices/system/node/node1/cpulist", "\n");
    write("sys/devices/system/node/node1/meminfo",
          "Node 1 MemTotal:       52428800 kB\nNode 1 MemFree:        38797312 kB\n"
          "Node 1 Active(file):    1048576 kB\nNode 1 Inactive(file):  2097152 kB\n");
    write("sys/devices/system/node/node2/cpulist", "\n");
    write("sys/devices/system/node/node2/meminfo", "Node 2 MemFree:               0 kB\n");
    // With no NVIDIA driver, such a node is some other memory, which the host may use.
    EXPECT_EQ(default_memory_bytes(std::vector{detect()}, 0), budget_of_gib(100));
    write("dev/nvidiactl", "");
    EXPECT_EQ(default_memory_bytes(std::vector{detect()}, 0), budget_of_gib(60));
}

/// The host's and the device's budget in GiB, where the host's share is 16 and the device could give 20.
std::pair<int64_t, int64_t> budgets(bool shares_host_memory, const SiteOptions& options = {},
                                    int64_t largest_buffer = 20) {
    const DeviceInfo device{.max_buffer_bytes = largest_buffer * gibibyte,
                            .shares_host_memory = shares_host_memory};
    const Budget budget =
        make_budget({BackendKind::cuda, device}, {1, 16 * gibibyte, 24.0 * gibibyte}, options);
    return {budget.memory_bytes / gibibyte, budget.device_bytes / gibibyte};
}

TEST(Budgets, CountMemoryThatHostAndDeviceShareOnce) {
    using testing::Pair;
    EXPECT_THAT(budgets(false), Pair(16, 20));
    EXPECT_THAT(budgets(false, {.memory_bytes = 12 * gibibyte}), Pair(12, 20));
    EXPECT_THAT(budgets(true), Pair(8, 8));
    EXPECT_THAT(budgets(true, {}, 3), Pair(13, 3));
    EXPECT_THAT(budgets(true, {.memory_bytes = 5 * gibibyte}), Pair(5, 11));
    EXPECT_THAT(budgets(true, {.device_memory_bytes = 12 * gibibyte}), Pair(4, 12));
    EXPECT_THAT(budgets(true, {.memory_bytes = 30 * gibibyte}), Pair(30, 2));
    EXPECT_THAT(budgets(true, {.device_memory_bytes = 30 * gibibyte}), Pair(2, 20));
    EXPECT_THAT(budgets(true, {.memory_bytes = 10 * gibibyte, .device_memory_bytes = 9 * gibibyte}),
                Pair(10, 9));
}

TEST_F(FakeNode, ManagesWithNothingToRead) {
    fs::remove_all(root);
    write("proc/self/cgroup", "nonsense\n");
    const std::vector node{detect({})};
    EXPECT_EQ(default_threads(node, 0), 1);
    EXPECT_EQ(default_memory_bytes(node, 0), budget_of_gib(1));
    EXPECT_EQ(idle_cores_note(node), "");
}

TEST(ThisMachine, HasCpusAndMemory) {
    const Resources resources = detect_resources(this_machine());
    EXPECT_FALSE(resources.cpus.empty());
    EXPECT_FALSE(resources.memory_limits.empty());
}

}  // namespace
}  // namespace knn
