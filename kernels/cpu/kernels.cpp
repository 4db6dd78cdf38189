// Highway compiles this file, and with it the .inl files, once for each instruction set.

#include "kernels/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstring>
#include <string>

#include "core/units.hpp"

// Register tiles are arrays of vectors, which scalable vectors cannot form; Arm uses NEON. The other
// targets left out would add compile time and no speed.
#define HWY_DISABLED_TARGETS \
    (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3 | (HWY_AVX3 - 1))

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/kernels.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace knn::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr bool has_fused_multiply_add = HWY_NATIVE_FMA != 0;
constexpr bool has_32_registers = HWY_ARCH_ARM_A64 != 0 || HWY_MAX_BYTES == 64;

#include "kernels/cpu/keys.inl"

#include "kernels/cpu/rounding.inl"

#include "kernels/cpu/tiles.inl"

Kernels target_kernels() {
    return {.panel_rows = panel_rows,
            .inspect = inspect,
            .load = load,
            .to_frame = to_frame,
            .keys = keys,
            .dot = {1, round_to_float32, run_filter<FloatStep<Metric::inner_product>>},
            .squared_difference = {1, round_to_float32, run_filter<FloatStep<Metric::euclidean>>},
            .absolute_difference = {1, round_to_float32, run_filter<FloatStep<Metric::manhattan>>},
            .largest_difference = {1, round_to_float32, run_filter<FloatStep<Metric::chebyshev>>}};
}

}  // namespace
}  // namespace knn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace knn::cpu {
namespace {

HWY_EXPORT(target_kernels);

Kernels kernels_for(int64_t target) {
    // A choice of our own leaves Highway's global one alone, so back ends of several targets can coexist.
    hwy::ChosenTarget choice;
    choice.Update(target);
    const size_t index = std::has_single_bit(uint64_t{HWY_TARGETS}) ? 0 : choice.GetIndex();
    Kernels kernels = HWY_DISPATCH_TABLE(target_kernels)[index]();
    kernels.name = target == HWY_AVX3 ? "avx512" : hwy::TargetName(target);
    for (char& letter : kernels.name) letter = static_cast<char>(std::tolower(letter));
    return kernels;
}

}  // namespace

const std::vector<Kernels>& supported_kernels() {
    static const std::vector<Kernels> supported = [] {
        std::vector<Kernels> all;
        for (const int64_t target : hwy::SupportedAndGeneratedTargets()) all.push_back(kernels_for(target));
        return all;
    }();
    return supported;
}

}  // namespace knn::cpu
#endif
