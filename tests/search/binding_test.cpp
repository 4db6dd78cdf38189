#include "search/binding.hpp"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <map>

#include "core/error.hpp"
#include "search/sharing.hpp"

namespace knn {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

CudaSurvey gpus(int count, int first_uuid = 0) {
    CudaSurvey survey{{}, count == 0 ? "no driver is installed." : ""};
    for (int i = 0; i < count; ++i)
        survey.devices.push_back({i, "Model", "GPU-" + std::to_string(first_uuid + i)});
    return survey;
}

/// The device of each of a node's ranks.
std::vector<int> bind_node(int ranks, const CudaSurvey& survey, const std::vector<int>& devices = {}) {
    std::vector<int> indices(ranks);
    for (int rank = 0; rank < ranks; ++rank) {
        indices[rank] = choose_binding({{}, devices, rank}, survey).device.value_or(CudaDevice{-1}).index;
    }
    return indices;
}

auto binding(const BindingRequest& request, const CudaSurvey& survey) {
    return [=] { choose_binding(request, survey); };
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
        const Binding bound = choose_binding({.local_rank = rank}, gpus(1, std::min(rank, 6)));
        node.push_back({{bound.device.value_or(CudaDevice{}).uuid, 80.0 - rank}});
    }
    for (int rank = 0; rank < 8; ++rank)
        EXPECT_EQ(tightest_share(node, rank), rank < 6 ? 80.0 - rank : 73.0 / 2);
}

TEST(Binding, LoadsEachNodesUsableDevicesEvenly) {
    EXPECT_TRUE(rc::check([] {
        const int nodes = *rc::gen::inRange(1, 5);
        for (int node = 0; node < nodes; ++node) {
            CudaSurvey survey = gpus(*rc::gen::inRange(1, 9), 8 * node);
            std::map<int, int> load;
            for (CudaDevice& device : survey.devices) {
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
    const Binding cpu = choose_binding({}, gpus(0));
    EXPECT_EQ(cpu.backend, BackendKind::cpu);
    EXPECT_THAT(cpu.reason, HasSubstr("no driver"));
    EXPECT_EQ(choose_binding({}, gpus(1)).backend, BackendKind::cuda);
    EXPECT_THAT(choose_binding({}, gpus(1)).reason, HasSubstr("usable"));
    EXPECT_EQ(choose_binding({BackendKind::cuda}, gpus(1)).reason, "");
}

TEST(Binding, NeverFallsBackWhereAGpuWasMeant) {
    CudaSurvey old = gpus(1);
    old.devices[0].obstacle = "too old.";
    EXPECT_THAT(binding({BackendKind::cuda}, gpus(0)), ThrowsMessage<Error>(HasSubstr("no driver")));
    EXPECT_THAT(binding({.devices = {0}}, gpus(0)), ThrowsMessage<Error>(HasSubstr("no driver")));
    EXPECT_THAT(binding({.devices = {0}}, old), ThrowsMessage<Error>(HasSubstr("too old")));
    EXPECT_THAT(binding({.gpus_allocated = true}, old),
                ThrowsMessage<Error>(AllOf(HasSubstr("too old"), HasSubstr("--backend cpu"))));
    EXPECT_EQ(choose_binding({.backend = BackendKind::cpu, .gpus_allocated = true}, gpus(2)).backend,
              BackendKind::cpu);
}

TEST(Binding, RefusesWhatCannotExist) {
    EXPECT_THAT(binding({.devices = {0, 4}}, gpus(4)), ThrowsMessage<InputError>(HasSubstr("--device 4")));
    EXPECT_THAT(binding({.devices = {-1}}, gpus(4)), ThrowsMessage<InputError>(HasSubstr("--device -1")));
    EXPECT_THAT([] { parse_backend("opencl"); }, ThrowsMessage<InputError>(HasSubstr("no OpenCL")));
    EXPECT_THAT([] { parse_backend("gpu"); }, ThrowsMessage<InputError>(HasSubstr("'gpu'")));
    EXPECT_EQ(parse_backend("auto"), std::nullopt);
    EXPECT_EQ(parse_backend("cuda"), BackendKind::cuda);
}

}  // namespace
}  // namespace knn
