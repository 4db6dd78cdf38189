#include "index/binding.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <map>

#include "core/error.hpp"
#include "index/sharing.hpp"

namespace knn {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

Survey gpus(int count, int first_uuid = 0) {
    Survey survey{{}, count == 0 ? "no driver is installed." : ""};
    for (int i = 0; i < count; ++i)
        survey.devices.push_back({i, "Model", "GPU-" + std::to_string(first_uuid + i)});
    return survey;
}

Binding bind_rank(const BindingRequest& request, const Survey& cuda,
                  const Survey& opencl = {{}, "no platform."}) {
    return choose_binding(request,
                          [&](BackendKind kind) { return kind == BackendKind::cuda ? cuda : opencl; });
}

/// Some GPUs, then a CPU.
Survey opencl_devices(int gpu_count) {
    Survey survey = gpus(gpu_count + 1);
    survey.devices.back().is_gpu = false;
    return survey;
}

/// The device of each of a node's ranks.
std::vector<int> bind_node(int ranks, const Survey& survey, const std::vector<int>& devices = {}) {
    std::vector<int> indices(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        indices[rank] = bind_rank({{}, devices, rank}, survey).device.value_or(DeviceInfo{-1}).index;
    }
    return indices;
}

auto binding(const BindingRequest& request, const Survey& survey) {
    return [=] { bind_rank(request, survey); };
}

TEST(Binding, SpreadsEightRanksOverTheVisibleDevices) {
    EXPECT_THAT(bind_node(8, gpus(1)), ElementsAre(0, 0, 0, 0, 0, 0, 0, 0));
    EXPECT_THAT(bind_node(8, gpus(4)), ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
    EXPECT_THAT(bind_node(8, gpus(8)), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
}

TEST(Binding, TakesAListInTurn) {
    EXPECT_THAT(bind_node(5, gpus(4), {3, 1}), ElementsAre(3, 1, 3, 1, 3));
    EXPECT_THAT(bind_node(4, gpus(4), {2, 2, 0}), ElementsAre(2, 2, 0, 2));
}

TEST(Binding, OneDeviceATaskIsNotSharing) {
    // Every rank sees only a device 0, and the last two see the same one.
    std::vector<std::vector<Limit>> node;
    for (int rank = 0; rank < 8; ++rank) {
        const Binding bound = bind_rank({.local_rank = rank}, gpus(1, std::min(rank, 6)));
        node.push_back({{bound.device.value_or(DeviceInfo{}).uuid, 80.0 - rank}});
    }
    for (int rank = 0; rank < 8; ++rank)
        EXPECT_EQ(tightest_share(node, rank), rank < 6 ? 80.0 - rank : 73.0 / 2);
}

TEST(Binding, LoadsEachNodesUsableDevicesEvenly) {
    EXPECT_TRUE(rc::check([] {
        const int nodes = *rc::gen::inRange(1, 5);
        for (int node = 0; node < nodes; ++node) {
            Survey survey = gpus(*rc::gen::inRange(1, 9), 8 * node);
            std::map<int, int> load;
            for (DeviceInfo& device : survey.devices) {
                if (device.index > 0 && *rc::gen::arbitrary<bool>()) device.obstacle = "too old.";
                if (device.obstacle.empty()) load[device.index] = 0;
            }
            const int ranks = *rc::gen::inRange(1, 20);
            const int usable = static_cast<int>(load.size());
            for (const int index : bind_node(ranks, survey)) ++load.at(index);
            for (const auto& entry : load)
                RC_ASSERT(entry.second == ranks / usable || entry.second == ranks / usable + 1);
        }
    }));
}

TEST(Binding, AutoSaysWhy) {
    const Binding cpu = bind_rank({}, gpus(0));
    EXPECT_EQ(cpu.backend, BackendKind::cpu);
    EXPECT_THAT(cpu.reason, HasSubstr("no driver"));
    EXPECT_EQ(bind_rank({}, gpus(1)).backend, BackendKind::cuda);
    EXPECT_THAT(bind_rank({}, gpus(1)).reason, HasSubstr("usable"));
    EXPECT_EQ(bind_rank({BackendKind::cuda}, gpus(1)).reason, "");
}

TEST(Binding, NeverFallsBackWhereAGpuWasMeant) {
    Survey old = gpus(1);
    old.devices[0].obstacle = "too old.";
    EXPECT_THAT(binding({BackendKind::cuda}, gpus(0)), ThrowsMessage<Error>(HasSubstr("no driver")));
    EXPECT_THAT(binding({.devices = {0}}, gpus(0)), ThrowsMessage<Error>(HasSubstr("no driver")));
    EXPECT_THAT(binding({.devices = {0}}, old), ThrowsMessage<Error>(HasSubstr("too old")));
    EXPECT_THAT(
        binding({.allocated_gpu = "3"}, old),
        ThrowsMessage<Error>(AllOf(HasSubstr("GPU 3"), HasSubstr("too old"), HasSubstr("--backend cpu"))));
    EXPECT_EQ(bind_rank({.backend = BackendKind::cpu, .allocated_gpu = "3"}, gpus(2)).backend,
              BackendKind::cpu);
}

TEST(Binding, AutoTakesCudaThenAnOpenclGpuThenTheCpu) {
    EXPECT_EQ(bind_rank({}, gpus(1), opencl_devices(1)).backend, BackendKind::cuda);
    const Binding opencl = bind_rank({}, gpus(0), opencl_devices(1));
    EXPECT_EQ(opencl.backend, BackendKind::opencl);
    EXPECT_THAT(opencl.reason, HasSubstr("no driver"));
    const Binding cpu = bind_rank({}, gpus(0), opencl_devices(0));
    EXPECT_EQ(cpu.backend, BackendKind::cpu);
    EXPECT_THAT(cpu.reason, HasSubstr("no OpenCL device is a GPU"));
}

TEST(Binding, OpenclTakesACpuDeviceOnlyWhereThereIsNoGpuOrByName) {
    const auto index = [](const BindingRequest& request, int gpu_count) {
        return bind_rank(request, gpus(4), opencl_devices(gpu_count)).device.value_or(DeviceInfo{-1}).index;
    };
    EXPECT_EQ(index({BackendKind::opencl, {}, 1}, 2), 1);
    EXPECT_EQ(index({BackendKind::opencl, {}, 2}, 2), 0);
    EXPECT_EQ(index({BackendKind::opencl, {2}, 0}, 2), 2);
    EXPECT_EQ(index({BackendKind::opencl, {}, 5}, 0), 0);
    EXPECT_THAT(binding({BackendKind::opencl}, gpus(1)), ThrowsMessage<Error>(HasSubstr("no platform")));
}

TEST(Binding, LoadsNoDriverThatItHasNoUseFor) {
    std::vector<BackendKind> asked;
    const auto survey = [&](BackendKind kind) {
        asked.push_back(kind);
        return gpus(0);
    };
    choose_binding({BackendKind::cpu}, survey);
    choose_binding({.node_has_gpu = false}, survey);
    EXPECT_THAT(asked, ElementsAre(BackendKind::cuda));
}

Survey mig_slices(int count) {
    Survey survey = gpus(count);
    for (DeviceInfo& device : survey.devices) device.name = "NVIDIA A100-SXM4-40GB MIG 1g.5gb";
    return survey;
}

TEST(Binding, RefusesToShareAMigSliceWhileOthersMayIdle) {
    const auto refusal = ThrowsMessage<Error>(
        AllOf(HasSubstr("MIG 1g.5gb"), HasSubstr("--gpus-per-task=1"), HasSubstr("--device 0")));
    EXPECT_THAT(binding({.local_rank = 1, .listed_gpus = 4}, mig_slices(1)), refusal);
    EXPECT_THAT(binding({.local_rank = 2, .listed_gpus = 4}, mig_slices(2)), refusal);
    EXPECT_THAT(binding({.backend = BackendKind::cuda, .local_rank = 1}, mig_slices(1)), refusal);
}

TEST(Binding, TakesAMigSliceThatIsItsOwnOrIsSharedOnPurpose) {
    const auto index = [](const BindingRequest& request, int shown) {
        return bind_rank(request, mig_slices(shown)).device.value_or(DeviceInfo{-1}).index;
    };
    EXPECT_EQ(index({.local_rank = 0, .listed_gpus = 4}, 1), 0);
    EXPECT_EQ(index({.local_rank = 1, .listed_gpus = 4}, 2), 1);
    EXPECT_EQ(index({.local_rank = 3, .listed_gpus = 1}, 1), 0);
    EXPECT_EQ(index({.local_rank = 3, .listed_gpus = 2}, 2), 1);
    EXPECT_EQ(index({.devices = {0}, .local_rank = 3, .listed_gpus = 4}, 1), 0);
}

TEST(Binding, RefusesWhatCannotExist) {
    EXPECT_THAT(binding({.devices = {0, 4}}, gpus(4)), ThrowsMessage<InputError>(HasSubstr("--device 4")));
    EXPECT_THAT(binding({.devices = {-1}}, gpus(4)), ThrowsMessage<InputError>(HasSubstr("--device -1")));
    EXPECT_EQ(parse_backend("opencl"), BackendKind::opencl);
    EXPECT_THAT([] { parse_backend("gpu"); }, ThrowsMessage<InputError>(HasSubstr("'gpu'")));
    EXPECT_EQ(parse_backend("auto"), std::nullopt);
    EXPECT_EQ(parse_backend("cuda"), BackendKind::cuda);
}

}  // namespace
}  // namespace knn
